{{- if .Values.metrics.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nacos-registrar.monitoringMetadata" (dict "root" . "labels" .Values.metrics.dashboard.labels "suffix" "-dashboard") | nindent 2 }}
data:
  nacos-registrar.json: |
    {{- .Files.Get "files/monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
