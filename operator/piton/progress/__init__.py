"""Notices that a running job has stopped making progress. Start at `monitor.py`.

Nothing here reads a log. A look yields the reads that it needs, and is sent their answers.
"""
