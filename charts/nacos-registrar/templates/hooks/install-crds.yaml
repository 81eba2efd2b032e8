{{- /* It runs before an install too: an uninstall leaves the CRDs behind, and Helm skips those that exist. */ -}}
{{- define "nacos-registrar.crdRules" -}}
ClusterRole:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      {{- range $path, $_ := .Files.Glob "crds/*.yaml" }}
      - {{ ($.Files.Get $path | fromYaml).metadata.name }}
      {{- end }}
    verbs: [get, create, patch]
{{- end }}

{{- if .Values.crds.upgrade }}
{{- $rules := include "nacos-registrar.crdRules" . | fromYaml }}
{{ include "nacos-registrar.job" (dict "root" . "command" "install-crds" "events" "pre-install,pre-upgrade" "args" list "rules" $rules) }}
{{- end }}
