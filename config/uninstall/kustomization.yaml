# The clean-up job. Run it to its end before deleting config/default.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - cleanup.yaml
