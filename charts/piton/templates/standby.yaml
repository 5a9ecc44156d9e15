{{- if and .Values.standby .Release.IsInstall }}
# A hook, so that an upgrade with the same values does not stop Piton again.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: piton
  namespace: {{ .Values.settings.namespace | default .Release.Namespace }}
  annotations:
    helm.sh/hook: pre-install
    piton.sh/standby: "true"
    piton.sh/settings: {{ include "piton.settings" . | fromYaml | toJson | quote }}
{{- end }}
