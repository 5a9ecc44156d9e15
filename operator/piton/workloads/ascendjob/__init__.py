"""Decides whether an AscendJob is valid, and what its PodGroup, Service and pods look like.

Start at `acceptance.accept`, which gives the `ResolvedJob` that `manifests.pod` makes pods from.
"""
