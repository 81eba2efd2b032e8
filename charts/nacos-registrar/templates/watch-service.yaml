{{- with .Values.watch }}
{{- if .enabled }}
{{- if eq .insecure (not (empty .tls.secretName)) }}
{{- fail "watch.enabled needs exactly one of watch.tls.secretName, for mutual TLS, and watch.insecure=true" }}
{{- end }}
{{ include "nacos-registrar.service" (dict "root" $ "name" "watch" "port" .port) }}
{{- end }}
{{- end }}
