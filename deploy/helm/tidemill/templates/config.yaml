apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tidemill.labels" . | nindent 4 }}
data:
  config.yaml: | {{- include "tidemill.config" . | nindent 4 }}
  taskmanager.yaml: | {{- include "tidemill.taskManager" . | nindent 4 }}
{{- if .Values.security.generateInternalSecret }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
---
# TaskManagers read the Secret that has the cluster's name. An upgrade keeps its value.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tidemill.labels" . | nindent 4 }}
data:
  TIDEMILL_SECURITY_INTERNAL_SECRET: {{ dig "data" "TIDEMILL_SECURITY_INTERNAL_SECRET" (randAlphaNum 48 | b64enc) $existing }}
{{- end }}
