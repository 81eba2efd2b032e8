apiVersion: nacos-registrar.dev/v1alpha1
kind: InstanceRegistration
metadata:
  name: orders-0
spec:
  pod:
    name: orders-0
  endpoint:
    port: http
  releaseTarget:
    name: orders
    releaseID: r42
  nacos:
    service: orders
  metadata:
    lane: blue
