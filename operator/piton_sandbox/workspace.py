"""A sandbox's files and its record of processes. Nothing else in the directory is touched."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from piton_sandbox.errors import SandboxError


class AlreadyRunningError(SandboxError):
    pass


@dataclass(frozen=True)
class ProcessId:
    """A pid alone may have been reused; with the boot and the start time it cannot be."""

    pid: int
    started: str

    @classmethod
    def of(cls, pid: int) -> "ProcessId | None":
        try:
            state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        except OSError:
            return None
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return None if state == "Z" else cls(pid, f"{boot}/{fields[18]}")

    @property
    def alive(self) -> bool:
        return ProcessId.of(self.pid) == self

    def signal(self, number: int) -> None:
        if self.alive:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


class Workspace:
    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()
        self.root = self.directory / "cluster"
        self.kubeconfig = self.root / "kubeconfig"
        self.operator_kubeconfig = self.root / "operator.kubeconfig"
        self.socket = self.root / "control.sock"
        self.pki = self.root / "pki"
        self.etcd = self.root / "etcd"
        self.caches = self.root / "caches"
        self.pods = self.root / "pods"
        self.logs = self.root / "logs"
        # Also the proof that a sandbox made `root`.
        self._processes = self.root / "piton-sandbox.pids"

    @property
    def exists(self) -> bool:
        return self._processes.exists()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The lock is on the directory itself, so it leaves no file and dies with its holder."""
        descriptor = os.open(self.directory, os.O_RDONLY | os.O_DIRECTORY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise AlreadyRunningError(
                    f"A sandbox is already running in {self.directory}. "
                    "Stop it with: piton-sandbox down"
                ) from None
            yield
        finally:
            os.close(descriptor)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Start afresh as this process's. Logs outlive the claim; the cluster's data does not."""
        self.directory.mkdir(parents=True, exist_ok=True)
        with self.locked():
            self.clear()
            if not self.exists and self.root.exists() and any(self.root.iterdir()):
                raise SandboxError(f"{self.root} is not a sandbox's. Choose another directory.")
            self.root.mkdir(exist_ok=True)
            self.root.chmod(0o700)
            self._processes.write_text("")
            self.record(os.getpid())
            for directory in (self.pki, self.caches, self.logs):
                directory.mkdir()
            try:
                yield
            finally:
                shutil.rmtree(self.etcd, ignore_errors=True)
                with suppress(FileNotFoundError):
                    self._processes.write_text("")

    def record(self, pid: int) -> None:
        if process := ProcessId.of(pid):
            with self._processes.open("a") as record:
                record.write(f"{process.pid} {process.started}\n")

    def processes(self) -> list[ProcessId]:
        """The owner, then its children."""
        try:
            lines = self._processes.read_text().splitlines()
        except FileNotFoundError:
            return []
        entries = (line.partition(" ") for line in lines)
        return [ProcessId(int(pid), started) for pid, _, started in entries if pid.isdecimal()]

    def clear(self) -> None:
        """Remove what a sandbox made here. Call with the lock held."""
        if not self.exists:
            return
        for directory in (self.pki, self.etcd, self.pods, self.caches, self.logs):
            shutil.rmtree(directory, ignore_errors=True)
        for file in (self.kubeconfig, self.operator_kubeconfig, self.socket):
            file.unlink(missing_ok=True)
        # Next to someone else's files the proof stays, or the next start would be refused.
        if list(self.root.iterdir()) == [self._processes]:
            self._processes.unlink()
            self.root.rmdir()
