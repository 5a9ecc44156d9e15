"""`piton check`: what the API server and the operator would make of a file."""
