{{- /* What the values schema cannot say, or could only say by repeating a password. This renders nothing. */ -}}
{{- if regexMatch "[@?#]" .Values.nacos.url }}
{{- fail "nacos.url must hold no credentials and no query: put them in a Secret, and name it in nacos.authSecretName" }}
{{- end }}

{{- if and .Values.watch.enabled (eq .Values.watch.insecure (not (empty .Values.watch.tls.secretName))) }}
{{- fail "watch.enabled needs exactly one of watch.tls.secretName, for mutual TLS, and watch.insecure=true" }}
{{- end }}

{{- $ports := list (int (include "nacos-registrar.healthPort" .)) (int .Values.metrics.port) }}
{{- range list .Values.webhook .Values.watch }}
{{- if .enabled }}
{{- $ports = append $ports (int .port) }}
{{- end }}
{{- end }}
{{- if ne (len $ports) (len (uniq $ports)) }}
{{- fail "healthPort, metrics.port, webhook.port and watch.port must differ from each other" }}
{{- end }}
