"""Elastic jobs: the size that fits, and the size that their share allows."""
