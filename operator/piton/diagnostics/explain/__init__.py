"""`piton explain`: decides why a job waits, and finds by simulation what would start it.

Start at `explain_job` in `explanation.py`.
"""
