apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - policy.yaml
  - provider.yaml
  - caller.yaml
# The policy goes first, because only pods created after it get the gate and the drain.
sortOptions:
  order: fifo
