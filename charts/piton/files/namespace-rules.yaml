# Generated from operator/piton/api by `make generate`. Do not edit.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [piton]
  verbs: [get, update]
