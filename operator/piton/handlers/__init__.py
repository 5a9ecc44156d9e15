"""kopf: the process and the watches."""
