{{- $ha := .Values.highAvailability }}
{{- $scheme := .Values.security.tlsSecret | empty | ternary "HTTP" "HTTPS" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tidemill.labels" . | nindent 4 }}
spec:
  replicas: {{ $ha.enabled | ternary $ha.replicas 1 }}
  strategy:
    # Without an election, two JobManagers must never run at once.
    type: {{ $ha.enabled | ternary "RollingUpdate" "Recreate" }}
  selector:
    matchLabels: {{- include "tidemill.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tidemill.labels" . | nindent 8 }}
      annotations:
        tidemill/config: {{ print (include "tidemill.config" .) (include "tidemill.taskManager" .) | sha256sum | quote }}
        {{- with .Values.jobManager.annotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- $security := dict "runAsNonRoot" true "fsGroup" 9999 "seccompProfile" (dict "type" "RuntimeDefault") }}
      {{- $spec := dict "securityContext" $security "imagePullSecrets" .Values.image.pullSecrets }}
      {{- if $ha.enabled }}
      {{- $others := dict "matchLabels" (include "tidemill.selector" . | fromYaml) }}
      {{- $apart := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" $others }}
      {{- $_ := set $spec "topologySpreadConstraints" (list $apart) }}
      {{- end }}
      {{- mergeOverwrite $spec .Values.jobManager.podSpec | toYaml | nindent 6 }}
      serviceAccountName: {{ .Release.Name | quote }}
      # A Service called tidemill-rest would set TIDEMILL_REST_PORT.
      enableServiceLinks: false
      containers:
        - name: tidemill
          image: {{ include "tidemill.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [tidemill]
          args: [jobmanager, --config, /etc/tidemill/config/config.yaml]
          env:
            - {name: TIDEMILL_CACHE_DIR, value: /tmp/cache}
            - name: TIDEMILL_JOBMANAGER_BIND_HOST
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: TIDEMILL_JOBMANAGER_HOST
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          envFrom:
            {{- range .Values.envSecrets }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
            - secretRef: {name: {{ .Release.Name | quote }}, optional: true}
          ports:
            - {name: rest, containerPort: 8081}
            - {name: rpc, containerPort: 6123}
          startupProbe:
            httpGet: {path: /healthz, port: rest, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: rest, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: rest, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            requests: {cpu: {{ quote .Values.jobManager.cpu }}, memory: {{ quote .Values.jobManager.memory }}}
            limits: {memory: {{ quote .Values.jobManager.memory }}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/tidemill/config, readOnly: true}
            - {name: data, mountPath: /var/lib/tidemill}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.security.tenantsSecret }}
            - {name: tenants, mountPath: /etc/tidemill/tenants, readOnly: true}
            {{- end }}
            {{- if .Values.security.tlsSecret }}
            - {name: tls, mountPath: /etc/tidemill/tls, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name | quote }}}
        - name: data
          {{- if include "tidemill.hasClaim" . }}
          persistentVolumeClaim: {claimName: {{ .Release.Name | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {}
        {{- with .Values.security.tenantsSecret }}
        - name: tenants
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.security.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- if include "tidemill.hasClaim" . }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tidemill.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.jobManager.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.jobManager.persistence.size }}}
{{- end }}
{{- if and $ha.enabled (gt (int $ha.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tidemill.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "tidemill.selector" . | nindent 6 }}
{{- end }}
