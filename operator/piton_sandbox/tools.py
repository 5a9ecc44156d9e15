"""The per-user cache of programs from conda-forge: etcd, Kubernetes, Helm and what pods need."""

import asyncio
import hashlib
import os
import platform
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from piton_sandbox.errors import SandboxError
from piton_sandbox.processes import Children

PACKAGES = (
    "etcd==3.4.16",
    "kubernetes-server==1.34.3",
    "kubernetes-client==1.34.3",
    "kubernetes-helm==4.2.0",
)
NEWEST = "1.34"
# An older release replaces the two servers alone.
SERVERS = {NEWEST: PACKAGES, "1.21": ("kubernetes-server==1.21.2",)}


async def ensure_tools(
    children: Children, progress: Callable[[str], None], packages: Sequence[str] = PACKAGES
) -> Path:
    """Return the directory of the programs, installing them on first use."""
    import filelock
    import platformdirs

    cache = platformdirs.user_cache_path("piton-sandbox")
    pins = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:8]
    prefix = cache / f"tools-{platform.machine()}-{pins}"
    # Written last, so an interrupted install is never mistaken for a whole one.
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"

    cache.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(cache / "install.lock")
    announced = False
    while True:
        try:
            with lock.acquire(blocking=False):
                if not complete.exists():
                    await _install(packages, prefix, cache / "downloads", children, progress)
                    complete.touch()
                return prefix / "bin"
        except filelock.Timeout:
            if not announced:
                progress("Waiting for another sandbox to finish installing the tools")
                announced = True
            await asyncio.sleep(0.2)


async def _install(
    packages: Sequence[str],
    prefix: Path,
    downloads: Path,
    children: Children,
    progress: Callable[[str], None],
) -> None:
    for leftover in (prefix, downloads):
        shutil.rmtree(leftover, ignore_errors=True)
    progress(f"Installing {', '.join(packages)} from conda-forge, once, into {prefix}")
    # In a child, because rattler's threads cannot be cancelled and a process can be killed.
    installer = children.start(
        "install",
        [sys.executable, "-P", Path(__file__).with_name("download.py"), prefix, *packages],
        {**os.environ, "RATTLER_CACHE_DIR": str(downloads)},
    )
    shown = 0
    running = True
    while running:
        await asyncio.sleep(0.1)
        running = installer.running
        lines = installer.log.read_text(errors="replace").split("\n")[:-1]
        for line in lines[shown:]:
            if line.startswith("progress: "):
                progress(line.removeprefix("progress: "))
        shown = len(lines)
    if installer.process.returncode:
        cause = lines[-1] if lines else f"the installer ended with {installer.process.returncode}"
        raise SandboxError(f"Could not install the tools from conda-forge: {cause}")
    shutil.rmtree(downloads, ignore_errors=True)
