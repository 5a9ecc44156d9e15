"""Decides which gangs are admitted, in what order they are tried, and what each queue may have.

Start at `turns.turn_of` for the order, and at `queue_limits.affordable` for a queue's limits.
Both read the shares that `fair_shares.FairShares` works out once in a cycle.
"""
