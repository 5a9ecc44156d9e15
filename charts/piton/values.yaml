image:
  # Build it from the Dockerfile and push it where your nodes can pull it.
  repository: piton
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# The operator's settings, as in docs/settings.md. For example:
#   nodeLostSeconds: 20
settings: {}

resources:
  requests:
    cpu: 500m
    memory: 256Mi
# For the shared storage that the setting rankTableDirectory names.
volumes: []
volumeMounts: []
nodeSelector: {}
tolerations: []
