# Generated from operator/piton/api by `make generate`. Do not edit.
- apiGroups: [mindxdl.gitee.com]
  resources: [ascendjobs]
  verbs: [create, update, patch, delete, deletecollection]
- apiGroups: [scheduling.volcano.sh]
  resources: [podgroups]
  verbs: [create, update, patch, delete, deletecollection]
