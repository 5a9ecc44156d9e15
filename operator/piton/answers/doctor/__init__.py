"""`piton doctor`: what keeps Piton from working here, and the fix for each."""
