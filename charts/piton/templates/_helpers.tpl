{{- define "piton.selector" -}}
app.kubernetes.io/name: piton
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "piton.labels" -}}
{{ include "piton.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A values file's numbers are floats, which would be printed with an exponent. */}}
{{- define "piton.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{- with .Values.image.registry }}{{ trimSuffix "/" . }}/{{ end -}}
{{ .Values.image.repository }}:{{ kindIs "string" $tag | ternary $tag (int64 $tag) }}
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
{{- if and .Values.settings.rankTableDirectory (not (or $settings.rankTableDirectory .Values.volumeMounts)) -}}
{{- fail "settings.rankTableDirectory needs a volume. Set rankTables.claimName or rankTables.hostPath." -}}
{{- end -}}
{{- range $key, $value := .Values.settings -}}
{{- $_ := set $settings $key $value -}}
{{- end -}}
{{ toYaml $settings }}
{{- end }}
