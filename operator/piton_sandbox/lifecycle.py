"""Starting and ending a supervisor, from the command line's side."""

import json
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass

from piton_sandbox.errors import SandboxError
from piton_sandbox.tools import NEWEST
from piton_sandbox.workspace import ProcessId, Workspace

STOP_SECONDS = 10
INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True)
class Request:
    nodes: int
    kind: str
    operator: bool
    clusterd: bool
    processes: bool
    super_pod_size: int | None = None
    switch_size: int | None = None
    slices: str | None = None
    settings: Sequence[str] = ()
    kubernetes: str = NEWEST


@dataclass(frozen=True)
class Ready:
    tools: str
    operator_log: str | None


class Supervisor:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self.detached = False

    def wait_until_ready(self, progress: Callable[[str], None]) -> Ready:
        assert self._process.stdout
        for line in self._process.stdout:
            message = json.loads(line)
            if "ready" in message:
                return Ready(**message["ready"])
            if "error" in message:
                raise SandboxError(message["error"])
            progress(message["progress"])
        raise SandboxError("The sandbox was stopped before it was ready.")

    def detach(self) -> None:
        assert self._process.stdin
        self._process.stdin.write(b"\n")
        self._process.stdin.flush()
        self.detached = True

    def wait(self) -> None:
        if code := self._process.wait():
            raise SandboxError(f"The sandbox's supervisor ended with code {code}.")


@contextmanager
def supervised(workspace: Workspace, request: Request) -> Iterator[Supervisor]:
    """Unless it is detached, the sandbox is gone by the time this exits."""
    for number in INTERRUPTS:
        # nohup's wish is kept. A shell ignores SIGINT for any background job, wished or not.
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    arguments = [str(workspace.directory), json.dumps(asdict(request))]
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "piton_sandbox.supervisor", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # Inheriting ours would keep `$(piton-sandbox up 2>&1)` waiting for ever.
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    supervisor = Supervisor(process)
    try:
        yield supervisor
    finally:
        if not supervisor.detached:
            for number in INTERRUPTS:
                signal.signal(number, signal.SIG_IGN)
            try:
                process.communicate(timeout=STOP_SECONDS)  # closes its stdin, which stops it
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def take_down(workspace: Workspace) -> bool:
    """End the sandbox and remove its files. Returns whether anything was running."""
    if not workspace.exists:
        return False
    running = [process for process in workspace.processes() if process.alive]
    # The first is the owner, if it still lives, and it ends the others.
    for process in running[:1]:
        process.signal(signal.SIGTERM)
        _wait_until_gone(process)
    for process in running:
        process.signal(signal.SIGKILL)
        if not _wait_until_gone(process):
            raise SandboxError(f"Process {process.pid} of the sandbox does not end.")
    with workspace.locked():
        workspace.clear()
    return bool(running)


def _wait_until_gone(process: ProcessId) -> bool:
    deadline = time.monotonic() + STOP_SECONDS
    while process.alive and time.monotonic() < deadline:
        time.sleep(0.02)
    return not process.alive
