"""What a gang does when its hardware or its processes fail."""
