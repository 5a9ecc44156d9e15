"""Wire formats and public names: what the API server, MindCluster and users read and write.

Start at `GangStatus` in `gang.py`, which holds all that Piton decides about a gang.
"""
