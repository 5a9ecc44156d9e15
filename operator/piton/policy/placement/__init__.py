"""Which node and which chips each pod of a gang gets."""
