{{- if .Values.rbac.aggregate -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "nacos-registrar.fullname" . }}-view
  labels:
    {{- include "nacos-registrar.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  # NacosServers are cluster-scoped, so only a cluster-wide binding shows them.
  - apiGroups: [nacos-registrar.dev]
    resources: [instanceregistrations, registrationpolicies, supervisedinstances, nacosservers]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "nacos-registrar.fullname" . }}-edit
  labels:
    {{- include "nacos-registrar.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  # No status, which says what the controller withdraws, and no NacosServer, which says where it logs in.
  - apiGroups: [nacos-registrar.dev]
    resources: [instanceregistrations, registrationpolicies]
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}
