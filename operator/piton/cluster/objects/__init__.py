"""Kubernetes objects, each parsed once into the small immutable record that decisions need.

Start at `Pod.parse` in `pod.py`. The records of each kind are kept in a `Store` (`store.py`).
"""
