"""Decides how many pods an elastic job runs with.

Start in resizing.py: `choose_size` is for a job that is about to start, `grow` for one that runs.
"""
