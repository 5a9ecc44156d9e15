"""The `piton` command: it parses flags, reads files or the cluster, and prints the answers.

Start at `main.py`, then `commands.py`. The answers are worked out in `piton.diagnostics`.
"""
