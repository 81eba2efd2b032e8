{{- /* Outside kube-system, GKE admits a pod of a system priority class only under a quota that names the class. */ -}}
{{- if and (hasPrefix "system-" (.Values.priorityClassName | default "")) (ne .Release.Namespace "kube-system") -}}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include "nacos-registrar.fullname" . }}-priority
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nacos-registrar.labels" . | nindent 4 }}
spec:
  # It is there to allow the class, and must not limit other critical pods in the namespace.
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [{{ quote .Values.priorityClassName }}]
{{- end }}
