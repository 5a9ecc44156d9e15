"""Turns the cache into plans of writes, with one file for each kind of object.

Start at cycle.py. Then read `reconcile_gang` in gang.py, and `supervise` in phases/running.py.
"""
