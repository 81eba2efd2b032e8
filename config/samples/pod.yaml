apiVersion: v1
kind: Pod
metadata:
  name: orders-0
spec:
  readinessGates:
    - conditionType: nacos-registrar.dev/registered
  containers:
    - name: app
      image: nginxinc/nginx-unprivileged:stable-alpine
      ports:
        - name: http
          containerPort: 8080
      readinessProbe:
        httpGet:
          port: http
