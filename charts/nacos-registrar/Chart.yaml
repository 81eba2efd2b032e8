apiVersion: v2
name: nacos-registrar
description: Lists a pod in Nacos exactly while it can serve.
type: application
version: 0.1.0
appVersion: 0.1.0
# The drain is a native preStop sleep.
kubeVersion: ">=1.30.0-0"
keywords: [nacos, service-discovery, readiness-gate]
