{{- if and .Values.webhook.enabled .Values.webhook.certManager.enabled -}}
{{- $name := printf "%s-webhook" (include "nacos-registrar.fullname" .) -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nacos-registrar.labels" . | nindent 4 }}
spec:
  secretName: {{ $name }}-tls
  dnsNames:
    - {{ $name }}.{{ .Release.Namespace }}.svc
  issuerRef:
    {{- .Values.webhook.certManager.issuerRef | default (dict "name" $name) | toYaml | nindent 4 }}
{{- if not .Values.webhook.certManager.issuerRef }}
---
# A CA outlives the certificates that it signs. A self-signed one would be distrusted at each renewal,
# until the kubelet had refreshed its files.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nacos-registrar.labels" . | nindent 4 }}
spec:
  ca:
    secretName: {{ $name }}-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nacos-registrar.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 43800h0m0s
  issuerRef:
    name: {{ $name }}-root
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-root
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nacos-registrar.labels" . | nindent 4 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
