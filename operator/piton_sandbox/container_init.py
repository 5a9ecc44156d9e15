"""Run as a script: `container_init.py PARENT_PID COMMAND...` stands in for a container.

SIGTERM goes to COMMAND alone. When COMMAND ends, everything that it started ends with it, even
what has left its process group. SIGUSR1 and the parent's death both kill the lot: after a SIGKILL
of this process nobody would be left to do that. SIGRTMIN stops the lot, and the next continues it.
"""

import ctypes
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
KILL_ALL = signal.SIGUSR1
# Real-time signals queue, so no turn is lost.
PAUSE_OR_RESUME = signal.SIGRTMIN
EXIT_ON_START_ERROR = 128


def parents() -> dict[int, int]:
    found = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            found[int(stat.parent.name)] = int(stat.read_bytes().rpartition(b")")[2].split()[1])
    return found


def children() -> list[int]:
    return [pid for pid, parent in parents().items() if parent == os.getpid()]


def descendants() -> set[int]:
    parent_of, family = parents(), {os.getpid()}
    while more := {pid for pid, parent in parent_of.items() if parent in family} - family:
        family |= more
    return family - {os.getpid()}


def signal_all(number: int) -> None:
    signalled: set[int] = set()
    # A process can fork between the look and its SIGSTOP.
    while missed := descendants() - signalled:
        for pid in missed:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        if number != signal.SIGSTOP:
            return
        signalled |= missed


def supervise(main: int, signals: set[signal.Signals]) -> int:
    paused = False
    while True:
        number = signal.sigwait(signals)
        if number == PAUSE_OR_RESUME:
            paused = not paused
            signal_all(signal.SIGSTOP if paused else signal.SIGCONT)
        elif number != signal.SIGCHLD:
            os.kill(main, signal.SIGKILL if number == KILL_ALL else number)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == main:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code


def run(parent: int, command: list[str]) -> int:
    signals = {signal.SIGTERM, signal.SIGCHLD, KILL_ALL, PAUSE_OR_RESUME}
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    libc = ctypes.CDLL(None)
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    libc.prctl(PR_SET_PDEATHSIG, int(KILL_ALL), 0, 0, 0)
    if os.getppid() != parent:
        return EXIT_ON_START_ERROR
    try:
        # Ignored signals are inherited: Python ignores two, and a shell's background jobs a third.
        defaults = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGTERM)
        main = os.posix_spawnp(
            command[0], command, os.environ, setpgroup=0, setsigmask=(), setsigdef=defaults
        )
    except OSError as error:
        print(f"Cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return EXIT_ON_START_ERROR
    try:
        return supervise(main, signals)
    finally:
        # Each round orphans the next generation, which then becomes ours.
        while orphans := children():
            for pid in orphans:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


if __name__ == "__main__":
    sys.exit(run(int(sys.argv[1]), sys.argv[2:]))
