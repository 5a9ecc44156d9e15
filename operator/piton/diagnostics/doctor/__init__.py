"""`piton doctor`: decides what is wrong with the installation or the nodes, and how to fix it.

Start at `diagnose` in `diagnosis.py`.
"""
