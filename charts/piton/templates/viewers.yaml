# Whoever may view a namespace may see its jobs' history with the piton command.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-view-jobs
  labels: {{- include "piton.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules: {{- .Files.Get "files/job-viewer-rules.yaml" | nindent 2 }}
---
# Whoever may create pods in a namespace may run jobs there. The role admin includes edit.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-edit-jobs
  labels: {{- include "piton.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules: {{- .Files.Get "files/job-editor-rules.yaml" | nindent 2 }}
---
# What the piton command needs for whole answers. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-view-cluster
  labels: {{- include "piton.labels" . | nindent 4 }}
rules: {{- .Files.Get "files/viewer-rules.yaml" | nindent 2 }}
