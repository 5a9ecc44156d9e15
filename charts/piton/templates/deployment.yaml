apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "piton.labels" . | nindent 4 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "piton.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "piton.labels" . | nindent 8 }}
      annotations:
        # Settings are read at start, so a change must roll the pod.
        checksum/settings: {{ toYaml .Values.settings | sha256sum }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      # Kubernetes would otherwise set PITON_* variables for any Service named piton.
      enableServiceLinks: false
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      containers:
        - name: piton
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [piton, run, --config, /etc/piton/settings.yaml]
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: settings, mountPath: /etc/piton, readOnly: true}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ .Release.Name }}}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{- end }}
