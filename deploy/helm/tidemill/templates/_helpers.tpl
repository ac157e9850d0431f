{{- define "tidemill.selector" -}}
app.kubernetes.io/name: tidemill
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: jobmanager
{{- end }}

{{- define "tidemill.labels" -}}
{{ include "tidemill.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "tidemill.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "tidemill.hasClaim" -}}
{{ if and .Values.jobManager.persistence.enabled (not .Values.highAvailability.enabled) }}yes{{ end }}
{{- end }}

{{/* The JobManager's configuration. The keys that the other objects depend on cannot be changed. */}}
{{- define "tidemill.config" -}}
{{- $security := .Values.security }}
{{- $ha := .Values.highAvailability }}
{{- if not (or $security.tenantsSecret $security.allowUnauthenticated) }}
{{- fail "whoever reaches the REST API would control the cluster. Set security.tenantsSecret or, on a network that you trust, security.allowUnauthenticated=true" }}
{{- end }}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,39}$" .Release.Name) }}
{{- fail "the release's name must be up to 40 lower-case letters, digits and dashes, with a letter first" }}
{{- end }}
{{- $config := dict
  "resourcemanager.provider" "kubernetes"
  "rest.bind-address" "0.0.0.0"
  "kubernetes.container.image.ref" (include "tidemill.image" .)
  "kubernetes.container.image.pull-policy" .Values.image.pullPolicy
  "kubernetes.pod-template-file.taskmanager" "/etc/tidemill/config/taskmanager.yaml"
  "taskmanager.numberOfTaskSlots" .Values.taskManager.slots
  "security.allow-unauthenticated" $security.allowUnauthenticated }}
{{- with .Values.taskManager.cpu }}{{ $_ := set $config "kubernetes.taskmanager.cpu.amount" . }}{{ end }}
{{- with .Values.taskManager.memory }}{{ $_ := set $config "taskmanager.memory.process.size" . }}{{ end }}
{{- if $security.tenantsSecret }}
{{- $_ := set $config "security.tenants-file" "/etc/tidemill/tenants/tenants.yaml" }}
{{- end }}
{{- if $security.tlsSecret }}
{{- $_ := set $config "security.ssl.rest.enabled" true }}
{{- $_ := set $config "security.ssl.rest.certificate" "/etc/tidemill/tls/tls.crt" }}
{{- $_ := set $config "security.ssl.rest.key" "/etc/tidemill/tls/tls.key" }}
{{- end }}
{{- if $ha.enabled }}
{{- $_ := set $config "high-availability.type" "kubernetes" }}
{{- $_ := set $config "high-availability.storageDir" (required "high availability needs highAvailability.storageDir" $ha.storageDir) }}
{{- else }}
{{- $_ := set $config "jobmanager.data-dir" "/var/lib/tidemill/jobmanager" }}
{{- end }}
{{- $fixed := dict "kubernetes.cluster-id" .Release.Name "kubernetes.namespace" .Release.Namespace "rest.port" 8081 "jobmanager.rpc.port" 6123 }}
{{- mergeOverwrite $config .Values.config $fixed | toYaml }}
{{- end }}

{{/* What the JobManager makes the TaskManagers' pods from. */}}
{{- define "tidemill.taskManager" -}}
metadata:
  annotations: {{- toYaml .Values.taskManager.annotations | nindent 4 }}
spec:
  {{- with .Values.taskManager.podSpec }}{{ toYaml . | nindent 2 }}{{ end }}
  imagePullSecrets: {{- toYaml .Values.image.pullSecrets | nindent 4 }}
  volumes: {{- toYaml .Values.volumes | nindent 4 }}
  containers:
    - name: tidemill
      volumeMounts: {{- toYaml .Values.volumeMounts | nindent 8 }}
      envFrom:
        {{- range .Values.envSecrets }}
        - secretRef: {name: {{ quote . }}}
        {{- end }}
{{- end }}
