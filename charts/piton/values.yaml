image:
  # A private registry's address, put before the repository.
  registry: ""
  # Build it from the Dockerfile and push it where your nodes can pull it.
  repository: piton
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# The operator's settings, as in docs/reference.md. For example:
#   nodeLostSeconds: 20
settings: {}

# Install the replicas, but let none lead until the Lease's annotation piton.sh/standby is removed.
standby: false
# Put all the CRDs into the output of `helm template`. Only for a cluster that has none of them.
templateCrds: false

# One decides, and the other keeps a warm cache.
replicas: 2
# Default: a PriorityClass of the chart's own, above any job's.
priorityClassName: ""
# The UID and GID that the operator runs as, and so writes rank table files as.
runAsUser: 65532
runAsGroup: 65532
# For /metrics and the probes.
port: 8080
# Outside the restricted pod security level.
hostNetwork: false

resources:
  requests:
    cpu: 500m
    memory: 256Mi

# Shared storage for rank table files. Set at most one; runAsUser must be able to write to it.
rankTables:
  # A ReadWriteMany claim in the release's namespace.
  claimName: ""
  # MindCluster's is /user/mindx-dl/ranktable. It needs the privileged pod security level.
  hostPath: ""

# Refuse chip annotations from anyone but Piton and the node agents. Needs Kubernetes 1.30.
protectChips: true

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

volumes: []
volumeMounts: []
nodeSelector: {}
tolerations: []
