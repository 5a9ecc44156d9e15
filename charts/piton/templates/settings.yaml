apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "piton.labels" . | nindent 4 }}
data:
  settings.yaml: | {{- toYaml .Values.settings | nindent 4 }}
