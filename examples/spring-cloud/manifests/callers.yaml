apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders-caller
spec:
  selector:
    matchLabels:
      app: orders-caller
  template:
    metadata:
      labels:
        app: orders-caller
    spec:
      containers:
        - name: app
          image: orders-caller:1
          env:
            - name: SPRING_CLOUD_NACOS_DISCOVERY_SERVER_ADDR
              value: nacos.nacos:8848
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /counts
              port: http
            timeoutSeconds: 5
