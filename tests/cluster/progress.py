"""One line for each step, with the seconds since the start."""

import os
import time

# In the environment, so that the process inside the namespaces counts on.
_STARTED = float(os.environ.setdefault("PITON_CLUSTER_STARTED", str(time.time())))


def say(text):
    print(f"{time.time() - _STARTED:4.0f} s  {text}", flush=True)
