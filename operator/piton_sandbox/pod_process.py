"""One run of a pod's containers, as real processes."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from piton_sandbox import container_init
from piton_sandbox.processes import POLL_SECONDS

EXIT_ON_SIGKILL = 137


@dataclass(frozen=True)
class Invocation:
    command: list[str]
    env: dict[str, str]
    directory: str


class PodProcess:
    """Runs the steps in turn, and the containers of a step together. The first failure counts."""

    def __init__(self, steps: Sequence[Sequence[Invocation]], log: Path) -> None:
        self._log = log
        self._containers: list[subprocess.Popen[bytes]] = []
        self._stopping = False
        self.exit_code = asyncio.create_task(self._run(steps))

    def stop(self, grace_seconds: float) -> None:
        """A second call does nothing: a kubelet that is stopping a pod heeds no shorter grace."""
        if self._stopping:
            return
        self._signal(signal.SIGTERM)
        timer = asyncio.get_running_loop().call_later(grace_seconds, self.kill)
        self.exit_code.add_done_callback(lambda _: timer.cancel())

    def kill(self) -> None:
        self._signal(container_init.KILL_ALL)

    def _signal(self, number: int) -> None:
        self._stopping = True
        for container in self._containers:
            container.send_signal(number)

    async def _run(self, steps: Sequence[Sequence[Invocation]]) -> int:
        for step in steps:
            if self._stopping:
                return EXIT_ON_SIGKILL
            try:
                for invocation in step:
                    self._containers.append(self._spawn(invocation))
            except (OSError, ValueError) as error:
                note(self._log, f"Cannot start a container: {error}")
                self.kill()
                await self._wait()
                return container_init.EXIT_ON_START_ERROR
            if code := await self._wait():
                return code
        return 0

    async def _wait(self) -> int:
        while any(each.poll() is None for each in self._containers):  # noqa: ASYNC110 (no event)
            await asyncio.sleep(POLL_SECONDS)
        code = next((each.returncode for each in self._containers if each.returncode), 0)
        # A negative code is the stand-in's own death, before it was ready for signals.
        if code == -container_init.KILL_ALL:
            return EXIT_ON_SIGKILL
        return code if code >= 0 else 128 - code

    def _spawn(self, invocation: Invocation) -> subprocess.Popen[bytes]:
        init = [sys.executable, "-I", "-S", container_init.__file__, str(os.getpid())]
        with self._log.open("ab") as output:
            return subprocess.Popen(
                [*init, *invocation.command],
                env=invocation.env,
                cwd=invocation.directory,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )


def note(log: Path, message: str) -> None:
    with log.open("a") as output:
        output.write(f"piton-sandbox: {message}\n")
