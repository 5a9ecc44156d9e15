"""Recognises the pods of the controllers that serve models. There is one file for each controller.

Start at `instance_of` in `lookup.py`.
"""
