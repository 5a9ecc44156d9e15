{{- define "piton.selector" -}}
app.kubernetes.io/name: piton
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "piton.labels" -}}
{{ include "piton.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The user's settings, over those that follow from other values. */}}
{{- define "piton.settings" -}}
{{- $settings := dict "listen" (printf ":%d" (int .Values.port)) "logFormat" "json" -}}
{{- if .Values.settings.listen -}}
{{- fail "settings.listen would part the port from its probes. Set the value port." -}}
{{- end -}}
{{- if and .Values.rankTables.claimName .Values.rankTables.hostPath -}}
{{- fail "Set rankTables.claimName or rankTables.hostPath, not both." -}}
{{- end -}}
{{- if or .Values.rankTables.claimName .Values.rankTables.hostPath -}}
{{- $_ := set $settings "rankTableDirectory" "/user/mindx-dl/ranktable" -}}
{{- end -}}
{{- range $key, $value := .Values.settings -}}
{{- $_ := set $settings $key $value -}}
{{- end -}}
{{ toYaml $settings }}
{{- end }}
