"""View and time in, plans out."""
