"""What the watches have reported, and which jobs and gangs each change should wake.

Start at `ClusterCache` in `cluster_cache.py`, then `CacheWriter.observe` in `cache_writer.py`.
"""
