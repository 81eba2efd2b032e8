# The chart's defaults as plain manifests, with no NacosServer. Set the image in an overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crds.yaml
  - ../rbac
  - ../manager
  - ../webhook
