"""Guests: gangs whose pods another controller makes, such as a Deployment or a Volcano Job."""
