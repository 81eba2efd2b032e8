{{- if .Values.podDisruptionBudget.enabled -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "nacos-registrar.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nacos-registrar.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "nacos-registrar.controllerLabels" . | nindent 6 }}
{{- end }}
