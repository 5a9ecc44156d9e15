"""Measures work by counting, which gives the same answer on any machine."""

import sys


def lines_run(action):
    """How many lines of Python the action runs. Unlike calls, these include plain loops."""
    lines = 0

    def count(_frame, _event, _argument):
        nonlocal lines
        lines += 1
        return count

    earlier = sys.gettrace()
    sys.settrace(count)
    try:
        action()
    finally:
        sys.settrace(earlier)
    return lines
