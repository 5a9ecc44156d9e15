"""History and accounting: a record of each job, and daily totals. Start at `ledger.py`."""
