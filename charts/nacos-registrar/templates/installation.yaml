{{- /* It grants nothing. Its fixed name makes Helm refuse a second release, which would fight this one over every registration. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nacos-registrar.dev:one-installation-per-cluster
  labels:
    {{- include "nacos-registrar.labels" . | nindent 4 }}
