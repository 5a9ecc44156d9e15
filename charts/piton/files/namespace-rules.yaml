# The operator's Role in its own namespace, for leader election.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [piton]
  verbs: [get, update]
