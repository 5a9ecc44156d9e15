"""Decides which running jobs give up chips for a waiting gang, and which nodes are earmarked.

Start at `reclaim` in reclaim.py, which chooses the victims. They comply in giving_way.py.
"""
