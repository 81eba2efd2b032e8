apiVersion: nacos-registrar.dev/v1alpha1
kind: RegistrationPolicy
metadata:
  name: orders
spec:
  selector:
    matchLabels:
      app: orders
      # Only pods that no longer register themselves have this label, so none is listed twice.
      registered-by: policy
  template:
    endpoint:
      port: http
    nacos:
      service: orders
    onLeaseLoss: KeepServing
  drain: 45s
  recovery: Automatic
