apiVersion: nacos-registrar.dev/v1alpha1
kind: NacosServer
metadata:
  name: default
spec:
  url: http://nacos.nacos:8848
