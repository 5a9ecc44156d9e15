"""Every call to the API server but kopf's watches, and the rank table files. It decides nothing.

Start at `writer.py`, which carries out a plan, and `client.py`, which makes each call."""
