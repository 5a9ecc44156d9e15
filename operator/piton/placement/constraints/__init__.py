"""Decides whether Kubernetes' own scheduling rules let a pod onto a node, as kube-scheduler would.

Start at `filter_taints` in `node_rules.py`. The other files hold the rules between pods."""
