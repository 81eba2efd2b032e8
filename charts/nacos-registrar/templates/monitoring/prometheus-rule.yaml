{{- if .Values.metrics.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "nacos-registrar.monitoringMetadata" (dict "root" . "labels" .Values.metrics.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/monitoring/rules.yaml" | trim | nindent 2 }}
{{- end }}
