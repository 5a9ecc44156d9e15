"""Decides which nodes a job gets under its network policy: super pods, levels or switch affinity.

Start at `lay_out` in `plan.py`, which calls the `place` function of the policy's own file."""
