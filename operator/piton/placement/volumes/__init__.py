"""Decides which nodes a pod's volume claims allow, and which volume each unbound claim gets.

Start at `Mounts.choose` in `mounts.py`. `binding.py` then writes the choices to the cluster."""
