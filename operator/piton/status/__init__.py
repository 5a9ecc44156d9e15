"""Decides what people and MindCluster's tools are told: conditions, Events and records.

Start at `lifecycle` and `details` in job_status.py, which give an AscendJob's conditions.
"""
