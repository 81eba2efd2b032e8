# It has no finalizer on purpose. A cascading deletion would remove the controller without the clean-up.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: nacos-registrar
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/nacos-registrar.git
    targetRevision: main
    path: charts/nacos-registrar
    helm:
      releaseName: nacos-registrar
      valuesObject:
        image:
          repository: registry.example.com/nacos-registrar
          tag: 0.1.0
        nacos:
          url: http://nacos.nacos:8848
        # Argo CD applies the CRDs itself.
        crds:
          upgrade: false
        # The job acts only in a Helm uninstall, and its cluster-scoped objects can block a deletion.
        cleanup:
          enabled: false
  destination:
    server: https://kubernetes.default.svc
    namespace: nacos-registrar-system
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    syncOptions:
      - CreateNamespace=true
      - ServerSideApply=true
