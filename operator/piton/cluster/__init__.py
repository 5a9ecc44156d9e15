"""The cluster as decisions see it, and the actions that they return.

Data flows from `objects/` and `health/` through `cache/` to `snapshot/`. Start at `Snapshot` in
`snapshot/snapshot.py`, which is a decision's input, and `Plan` in `actions.py`, its output.
"""
