"""Lays out each command's answer for a terminal, and decides what to omit without `-o wide`.

There is one file for each command. Start at its `show`.
"""
