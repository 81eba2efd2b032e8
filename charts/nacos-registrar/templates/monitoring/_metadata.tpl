{{/* Takes root, labels and perhaps suffix. The user's labels win, since Prometheus and Grafana select by them. */}}
{{- define "nacos-registrar.monitoringMetadata" -}}
name: {{ include "nacos-registrar.fullname" .root }}{{ .suffix | default "" }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- range $key, $value := mergeOverwrite (include "nacos-registrar.labels" .root | fromYaml) (.labels | default dict) }}
  {{ $key }}: {{ quote $value }}
  {{- end }}
{{- end }}
