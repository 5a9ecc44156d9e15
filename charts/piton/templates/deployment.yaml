{{- $settings := include "piton.settings" . | fromYaml }}
{{- $tables := or .Values.rankTables.claimName .Values.rankTables.hostPath }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "piton.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    # With hostNetwork a new pod may need the old one's port.
    rollingUpdate: {maxUnavailable: {{ if .Values.hostNetwork }}1{{ else }}0{{ end }}, maxSurge: 1}
  selector:
    matchLabels: {{- include "piton.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "piton.labels" . | nindent 8 }}
      annotations:
        # Settings are read at start, so a change must roll the pod.
        checksum/settings: {{ toYaml $settings | sha256sum }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      priorityClassName: {{ .Values.priorityClassName | default .Release.Name }}
      # Kubernetes would otherwise set PITON_* variables for any Service named piton.
      enableServiceLinks: false
      hostNetwork: {{ .Values.hostNetwork }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: {{ ne (int .Values.runAsUser) 0 }}
        runAsUser: {{ int .Values.runAsUser }}
        runAsGroup: {{ int .Values.runAsGroup }}
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "piton.selector" . | nindent 20 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      containers:
        - name: piton
          image: "{{ include "piton.image" . }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [piton, run, --config, /etc/piton/settings.yaml]
          # So that kubectl describe shows why it would not start.
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - {name: http, containerPort: {{ int .Values.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: settings, mountPath: /etc/piton, readOnly: true}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{- end }}
            {{- if $tables }}
            - {name: rank-tables, mountPath: {{ $settings.rankTableDirectory | quote }}}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ .Release.Name }}}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{- end }}
        {{- with .Values.rankTables.claimName }}
        - name: rank-tables
          persistentVolumeClaim: {claimName: {{ . | quote }}}
        {{- end }}
        {{- with .Values.rankTables.hostPath }}
        - name: rank-tables
          hostPath: {path: {{ . | quote }}, type: Directory}
        {{- end }}
