apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "piton.labels" . | nindent 4 }}
data:
  settings.yaml: | {{- include "piton.settings" . | nindent 4 }}
