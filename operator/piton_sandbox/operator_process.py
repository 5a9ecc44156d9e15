"""The operator, as a process in the sandbox."""

import signal
import sys
from collections.abc import Mapping, Sequence
from typing import Self

from piton_sandbox.processes import Child, Children, wait_until_ready

READY_LINE = b"Piton is ready"


class Operator:
    def __init__(self, child: Child) -> None:
        self._child = child
        self.pid = child.process.pid
        self.log = child.log

    @classmethod
    async def start(
        cls, children: Children, args: Sequence[str], env: Mapping[str, str], *, wait: bool
    ) -> Self:
        command = [sys.executable, "-m", "piton", "run", *args]
        operator = cls(children.start("operator", command, env))
        if wait:
            await operator.ready()
        return operator

    @property
    def returncode(self) -> int | None:
        return self._child.process.poll()

    async def ready(self) -> None:
        async def announced() -> bool:
            return READY_LINE in self.log.read_bytes()

        try:
            await wait_until_ready(announced, self._child)
        except BaseException:
            # The caller may hold no handle to end it with.
            await self.kill()
            raise

    async def stop(self) -> int:
        self._child.process.send_signal(signal.SIGTERM)
        return await self._child.wait()

    async def kill(self) -> int:
        self._child.process.send_signal(signal.SIGKILL)
        return await self._child.wait()
