"""Wire formats: what the API server, the device plugin and NodeD read and write."""
