"""The cluster as Piton understands it, and the actions that it can take."""
