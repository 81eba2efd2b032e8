{{- $name := include "nacos-registrar.fullname" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nacos-registrar.labels" . | nindent 4 }}
{{- range $kind := list "ClusterRole" "Role" }}
---
{{ include "nacos-registrar.binding" (dict "root" $ "kind" $kind "role" $name "account" $name "name" $name) }}
{{- end }}
