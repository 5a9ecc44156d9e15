"""Sharing the cluster between queues: shares, order, limits, reclaim and starvation."""
