"""The operator's process, and the kopf handlers that put watch events into the cache.

Start at `process.py`, whose `HANDLERS` names the handler of each kind. A handler only records an
event, which wakes the controllers. Every workaround of kopf is in `kopf_adapter.py`."""
