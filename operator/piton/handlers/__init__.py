"""The operator's process, and the kopf handlers that put watch events into the cache.

Start at `HANDLERS` in `process.py`. Every workaround of kopf is in `kopf_adapter.py`."""
