"""One run of a pod's containers, as real processes."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from piton_sandbox import container_init
from piton_sandbox.container_log import ContainerLog
from piton_sandbox.output_pipe import OutputPipe
from piton_sandbox.processes import POLL_SECONDS
from piton_sandbox.run import MAX_MESSAGE_BYTES

EXIT_ON_SIGKILL = 137
# A slow pod is stopped for a part of each such period.
PACE_SECONDS = 0.3


@dataclass(frozen=True)
class Invocation:
    command: list[str]
    env: dict[str, str]
    directory: str
    name: str = ""
    termination_log: Path | None = None


class PodProcess:
    """Runs the steps in turn, and the containers of a step together. The first failure counts."""

    def __init__(self, steps: Sequence[Sequence[Invocation]], log: Path) -> None:
        self._log = log
        self._containers: list[subprocess.Popen[bytes]] = []
        self._pipes: list[OutputPipe] = []
        self._stopping = False
        self._paused = False
        # The share of the time for which its processes may run.
        self.pace = 1.0
        self.logs: defaultdict[str, ContainerLog] = defaultdict(ContainerLog)
        self.messages: dict[str, bytes] = {}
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
            while not self.pace and not self._stopping:  # noqa: ASYNC110 (no event)
                await asyncio.sleep(POLL_SECONDS)
            self._paused = False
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
            code = await self._wait()
            self.messages.update({each.name: _termination_message(each) for each in step})
            if code:
                return code
        return 0

    async def _wait(self) -> int:
        try:
            while any(each.poll() is None for each in self._containers):
                self._keep_pace()
                await asyncio.sleep(POLL_SECONDS)
        finally:
            while self._pipes:
                self._pipes.pop().close()
        code = next((each.returncode for each in self._containers if each.returncode), 0)
        # A negative code is the stand-in's own death, before it was ready for signals.
        if code == -container_init.KILL_ALL:
            return EXIT_ON_SIGKILL
        return code if code >= 0 else 128 - code

    def _keep_pace(self) -> None:
        paused = time.monotonic() / PACE_SECONDS % 1 >= self.pace
        if paused != self._paused:
            self._paused = paused
            for container in self._containers:
                container.send_signal(container_init.PAUSE_OR_RESUME)

    def _spawn(self, invocation: Invocation) -> subprocess.Popen[bytes]:
        init = [sys.executable, "-I", "-S", container_init.__file__, str(os.getpid())]
        pipe = OutputPipe(self.logs[invocation.name], self._log)
        self._pipes.append(pipe)
        # The stand-in inherits the mask, so a pause that comes early waits and does not kill it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {container_init.PAUSE_OR_RESUME})
        try:
            return subprocess.Popen(
                [*init, *invocation.command],
                env=invocation.env,
                cwd=invocation.directory,
                stdin=subprocess.DEVNULL,
                stdout=pipe.inlet,
                stderr=pipe.inlet,
                start_new_session=True,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _termination_message(invocation: Invocation) -> bytes:
    if invocation.termination_log:
        with suppress(OSError), invocation.termination_log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - MAX_MESSAGE_BYTES))
            return file.read()
    return b""


def note(log: Path, message: str) -> None:
    with log.open("a") as output:
        output.write(f"piton-sandbox: {message}\n")
