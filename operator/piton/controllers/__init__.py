"""The asyncio tasks that call `reconcile/` when the cache changes, and pass its plans to `kube/`.

Start at `replica.py`, which runs them while it leads, then `base.py` for one controller's cycle."""
