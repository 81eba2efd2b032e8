# The folder that holds release.yaml.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: nacos-registrar
  namespace: flux-system
spec:
  interval: 10m
  sourceRef:
    kind: GitRepository
    name: flux-system
  path: ./infrastructure/nacos-registrar
  prune: true
  wait: true
---
# A folder with an app's Deployment and its RegistrationPolicy.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: orders
  namespace: flux-system
spec:
  dependsOn:
    - name: nacos-registrar
  interval: 10m
  sourceRef:
    kind: GitRepository
    name: flux-system
  path: ./apps/orders
  prune: true
  wait: true
  # Without these, Flux passes an object that has no status yet.
  healthCheckExprs:
    - apiVersion: nacos-registrar.dev/v1alpha1
      kind: RegistrationPolicy
      current: status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
    - apiVersion: nacos-registrar.dev/v1alpha1
      kind: InstanceRegistration
      current: status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
    - apiVersion: nacos-registrar.dev/v1alpha1
      kind: NacosServer
      current: status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
