# Where TaskManagers find the JobManager. It stays inside Kubernetes, whatever the other's type.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tidemill.labels" . | nindent 4 }}
spec:
  selector: {{- include "tidemill.selector" . | nindent 4 }}
  publishNotReadyAddresses: true
  ports:
    - {name: rpc, port: 6123}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-rest
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tidemill.labels" . | nindent 4 }}
spec:
  type: {{ .Values.rest.serviceType }}
  selector: {{- include "tidemill.selector" . | nindent 4 }}
  ports:
    - {name: rest, port: 8081}
