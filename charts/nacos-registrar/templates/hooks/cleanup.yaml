{{- /* The job has the controller's rights and these. It runs first, while NacosServers and their Secrets exist. */ -}}
{{- define "nacos-registrar.cleanupRules" -}}
ClusterRole:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [nacos-registrar]
    verbs: [delete]
Role:
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [{{ include "nacos-registrar.fullname" . }}]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [{{ include "nacos-registrar.fullname" . }}]
    verbs: [get, update, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nacos-registrar]
    verbs: [delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [nacos-registrar-ledger]
    verbs: [delete]
  {{- if not .Values.cleanup.force }}
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list]
  {{- end }}
{{- end }}

{{- if .Values.cleanup.enabled }}
{{- $controller := include "nacos-registrar.fullname" . }}
{{- $args := list "--namespace=$(POD_NAMESPACE)" (print "--deployment=" $controller) "--webhook-configuration=nacos-registrar" }}
{{- if not .Values.cleanup.force }}
{{- $args = append $args (print "--helm-release=" .Release.Name) }}
{{- end }}
{{- with .Values.installationID }}
{{- $args = append $args (print "--installation-id=" .) }}
{{- end }}
{{- $rules := include "nacos-registrar.cleanupRules" . | fromYaml }}
{{ include "nacos-registrar.job" (dict "root" . "command" "cleanup" "events" "pre-delete" "args" $args "rules" $rules) }}
{{- $before := include "nacos-registrar.hook" (dict "events" "pre-delete" "weight" -1) }}
{{- range $kind := list "ClusterRole" "Role" }}
---
{{ include "nacos-registrar.binding" (dict "root" $ "kind" $kind "role" $controller "account" (print $controller "-cleanup") "name" (print $controller "-cleanup-base") "annotations" $before) }}
{{- end }}
{{- end }}
