"""Run as a script: `tether.py PARENT_PID COMMAND...` becomes COMMAND, and dies with the parent.

A separate program, because a preexec_fn can deadlock in a parent that has threads.
"""

import ctypes
import os
import signal
import sys

PR_SET_PDEATHSIG = 1

if __name__ == "__main__":
    parent, *command = sys.argv[1:]
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    if os.getppid() != int(parent):
        sys.exit("The parent died before the kernel was asked to watch it.")
    os.execv(command[0], command)
