# The stand-in is no administrator, so the chart's admission policy must let its writes through.
apiVersion: v1
kind: ServiceAccount
metadata: {name: device-plugin, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: device-plugin}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [nodes, nodes/status], verbs: [get, patch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: device-plugin}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: device-plugin}
subjects:
  - {kind: ServiceAccount, name: device-plugin, namespace: kube-system}
