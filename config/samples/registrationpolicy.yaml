# For production: a failure of Nacos makes no pod unready, and needs no human afterwards.
apiVersion: nacos-registrar.dev/v1alpha1
kind: RegistrationPolicy
metadata:
  name: payments
spec:
  selector:
    matchLabels:
      app: payments
  template:
    endpoint:
      port: http
    nacos:
      service: payments
    onLeaseLoss: KeepServing
  metadataFrom:
    - key: version
      label: app.kubernetes.io/version
  drain: 45s
  recovery: Automatic
