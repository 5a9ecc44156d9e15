"""Carries a real container's output to its log, and to the file that outlives its pod."""

import asyncio
import os
from pathlib import Path

from piton_sandbox.container_log import ContainerLog

READ_BYTES = 2**16


class OutputPipe:
    """A pipe, so that each line is stamped when it is written."""

    def __init__(self, log: ContainerLog, file: Path) -> None:
        self._log = log
        self._file = file.open("ab", buffering=0)
        self._outlet, self.inlet = os.pipe()
        os.set_blocking(self._outlet, False)
        asyncio.get_running_loop().add_reader(self._outlet, self._carry)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._outlet)
        os.close(self.inlet)
        while self._carry():
            pass
        os.close(self._outlet)
        self._file.close()
        self._log.close()

    def _carry(self) -> bool:
        try:
            output = os.read(self._outlet, READ_BYTES)
        except BlockingIOError:
            return False
        self._file.write(output)
        self._log.write(output)
        return bool(output)
