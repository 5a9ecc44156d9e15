"""From an AscendJob to the objects and the status that it calls for."""
