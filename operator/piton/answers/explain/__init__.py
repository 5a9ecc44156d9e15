"""`piton explain`: why a job waits, and what would let it start."""
