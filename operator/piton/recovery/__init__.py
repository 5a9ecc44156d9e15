"""Decides what a running gang does about a failure: stay, restart, hot switch or fail.

Start at `respond` in triage.py, which chooses, and then `begin_restart` in restart.py, which acts.
"""
