{{- define "piton.selector" -}}
app.kubernetes.io/name: piton
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "piton.labels" -}}
{{ include "piton.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
