"""Policies that choose nodes for a whole job at once, one pod to a node."""
