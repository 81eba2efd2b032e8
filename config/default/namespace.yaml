apiVersion: v1
kind: Namespace
metadata:
  name: nacos-registrar-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
