{{- if .Values.metrics.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "nacos-registrar.monitoringMetadata" (dict "root" . "labels" .Values.metrics.prometheusRule.labels) | nindent 2 }}
spec:
  {{- $rules := .Files.Get "files/monitoring/rules.yaml" | trim }}
  {{- with .Values.metrics.prometheusRule.runbookBaseURL }}
  {{- $rules = replace "runbook_url: " (print "runbook_url: " (trimSuffix "/" .) "/") $rules }}
  {{- end }}
  {{- $rules | nindent 2 }}
{{- end }}
