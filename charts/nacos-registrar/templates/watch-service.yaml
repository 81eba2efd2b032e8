{{- if .Values.watch.enabled -}}
{{ include "nacos-registrar.service" (dict "root" . "name" "watch" "port" .Values.watch.port) }}
{{- end }}
