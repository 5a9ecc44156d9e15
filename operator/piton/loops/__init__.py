"""The loops that turn changes into decisions, and decisions into writes."""
