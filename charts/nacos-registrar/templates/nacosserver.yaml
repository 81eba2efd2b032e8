{{- if .Values.nacos.url -}}
apiVersion: nacos-registrar.dev/v1alpha1
kind: NacosServer
metadata:
  name: default
  labels:
    {{- include "nacos-registrar.labels" . | nindent 4 }}
spec:
  url: {{ quote .Values.nacos.url }}
  api: {{ .Values.nacos.api }}
  {{- with .Values.nacos.authSecretName }}
  auth:
    secretRef:
      name: {{ quote . }}
  {{- end }}
  {{- with .Values.nacos.tlsSecretName }}
  tls:
    secretRef:
      name: {{ quote . }}
  {{- end }}
  {{- /* An empty list allows nothing, so it must not be taken for a missing one. */}}
  {{- if kindIs "slice" .Values.nacos.access }}
  access:
    {{- toYaml .Values.nacos.access | nindent 4 }}
  {{- end }}
  {{- if kindIs "map" .Values.nacos.routes }}
  routes:
    {{- toYaml .Values.nacos.routes | nindent 4 }}
  {{- end }}
{{- end }}
