"""Decides which nodes and chips may take new pods, and which are faulty under running ones.

Start at `assess` in `assessment.py`, which judges the ConfigMaps that `reports.py` parses.
"""
