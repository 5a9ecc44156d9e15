"""A Gang's state machine: each phase takes a gang and returns its next `Transition`.

Start at `admit` and `place` in starting.py, and go on to `supervise` in running.py.
"""
