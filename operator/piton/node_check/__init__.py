"""The pair check: the site's own pod runs on two nodes at a time. Start at `rounds.py`.

A gang asks for one in `gate.py`, and `reconcile/node_checks.py` runs them all.
"""
