"""Who has which chip in this cycle, counting bound pods, held seats and plans not yet carried out.

Start at `Snapshot.capacity` in `snapshot.py`, which says what one node has left for one gang.
"""
