"""Ascend hardware as tables: how many chips a pod may ask for, and which belong together.

Start at `KINDS` in `kinds.py`.
"""
