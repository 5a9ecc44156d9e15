"""Operators forked from a process that has done their imports, which are most of a start."""

import ctypes
import multiprocessing.forkserver
import os
import signal
import tempfile
from pathlib import Path

from piton_sandbox import Operator
from piton_sandbox.processes import Child
from piton_sandbox.tether import PR_SET_PDEATHSIG

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["piton.cli.main", "piton.handlers.process", __name__])


class _Forked(_CONTEXT.Process):
    """With as much of Popen as `Operator` uses."""

    returncode = _CONTEXT.Process.exitcode

    def poll(self):
        return self.exitcode

    def send_signal(self, number):
        if self.exitcode is None:
            os.kill(self.pid, number)


def _run(args, env, log):
    from piton.cli.main import main

    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    # The fork server lives while any child holds this, and then none would die with it.
    os.close(multiprocessing.forkserver._forkserver._forkserver_alive_fd)
    with log.open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    os.environ.clear()
    os.environ.update(env)
    main(["run", *args])


async def fork_operator(sandbox, *args, env=None):
    """Like `sandbox.start_operator`. The process is new, and knows nothing of any before it."""
    with tempfile.NamedTemporaryFile(
        dir=sandbox.logs, prefix="operator-", suffix=".log", delete=False
    ) as file:
        log = Path(file.name)
    environment = sandbox.operator_environment() | (env or {})
    process = _Forked(target=_run, args=(args, environment, log), daemon=True)
    process.start()
    operator = Operator(Child("operator", process, log))
    await operator.ready()
    return operator
