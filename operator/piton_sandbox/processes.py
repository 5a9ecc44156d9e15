"""Child processes that cannot outlive us."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from piton_sandbox.errors import SandboxError
from piton_sandbox.workspace import Workspace

POLL_SECONDS = 0.02
Command = Sequence[str | Path]


def tethered(command: Command) -> list[str]:
    tether = Path(__file__).with_name("tether.py")
    return [sys.executable, "-I", "-S", str(tether), str(os.getpid()), *map(str, command)]


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    async def wait(self) -> int:
        while (code := self.process.poll()) is None:  # noqa: ASYNC110 (Popen has no event)
            await asyncio.sleep(POLL_SECONDS)
        return code

    def failure(self, what: str) -> SandboxError:
        tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-30:])
        return SandboxError(f"{self.name} {what}. Its log ends:\n{tail}")


class Children:
    """Plain Popen, not asyncio's: starting and killing must not be interrupted by a cancel."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._children: list[Child] = []

    def start(self, name: str, command: Command, env: Mapping[str, str]) -> Child:
        earlier = sum(child.name == name for child in self._children)
        log = self._workspace.logs / (f"{name}-{earlier + 1}.log" if earlier else f"{name}.log")
        with log.open("wb") as output:
            process = subprocess.Popen(
                tethered(command),
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                # Ctrl-C is for the owner, which then ends its children in order.
                start_new_session=True,
            )
        child = Child(name, process, log)
        self._children.append(child)
        self._workspace.record(process.pid)
        return child

    def kill_all(self) -> None:
        # Nothing here is worth a graceful stop, and the API server's takes seconds.
        for child in reversed(self._children):
            child.process.send_signal(signal.SIGKILL)
            child.process.wait()


async def wait_until_ready(
    ready: Callable[[], Awaitable[bool]], *children: Child, seconds: float = 120
) -> None:
    """Wait for the first child, and fail as soon as it or one that it needs exits."""
    deadline = time.monotonic() + seconds
    while not await ready():
        for child in children:
            if not child.running:
                raise child.failure(f"exited with code {child.process.returncode}")
        if time.monotonic() > deadline:
            raise children[0].failure(f"was not ready after {seconds:g} s")
        await asyncio.sleep(POLL_SECONDS * 2)


async def run(command: Command, env: Mapping[str, str], stdin: str | None = None) -> str:
    """Run a short command and return its output."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *tethered(command), env=env, stdin=pipe, stdout=pipe, stderr=pipe
    )
    try:
        output, errors = await process.communicate((stdin or "").encode())
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        words = " ".join([Path(command[0]).name, *map(str, command[1:])])
        raise SandboxError(f"{words} exited with {process.returncode}: {errors.decode().strip()}")
    return output.decode()
