---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nacos-registrar
rules:
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - nacos-registrar
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - get
  - patch
- apiGroups:
  - nacos-registrar.dev
  resources:
  - registrationpolicies
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nacos-registrar
  namespace: nacos-registrar-system
rules:
- apiGroups:
  - ""
  resourceNames:
  - nacos-registrar-webhook-certificates
  resources:
  - secrets
  verbs:
  - create
  - get
  - patch
