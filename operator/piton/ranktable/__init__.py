"""Decides when a job's rank table is complete, what it says, and where it is written.

Start at `deliver_table` in `delivery.py`, which gets the table from `table_text` in `hccl.py`."""
