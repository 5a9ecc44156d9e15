"""The programs and the bundle, fetched while there is still a network."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import platformdirs

from piton_sandbox.errors import SandboxError
from piton_sandbox.processes import Children, run
from piton_sandbox.tools import PACKAGES, ensure_tools
from piton_sandbox.workspace import Workspace
from tests.cluster.progress import say
from tests.support.objects import ROOT

CONDA = {
    "kubernetes": PACKAGES,
    # Buildah links to SQLite without asking for it.
    "buildah": ("buildah==1.43.0", "libsqlite"),
    # The Python of the Dockerfile's default base, which the bundle's wheels are for.
    "python": ("python=3.12", "pip"),
}
DEBIAN = ("busybox-static", "containerd", "containernetworking-plugins", "netavark", "runc")


class Supplies:
    """Where `gather` leaves them."""

    def __init__(self, work):
        self.kubernetes = (work / "kubernetes/bin").resolve()
        self.buildah = (work / "buildah/bin/buildah").resolve()
        self.python = (work / "python").resolve()
        self.debian = (work / "debian").resolve()
        self.bundle = work / "bundle"
        self.path = ":".join(str(self.debian / each) for each in ("usr/bin", "usr/sbin"))


async def gather(work, bundle):
    workspace = Workspace(work)
    with workspace.claimed():
        children = Children(workspace)
        try:
            for name, packages in CONDA.items():
                (work / name).symlink_to((await ensure_tools(children, say, packages)).parent)
        finally:
            children.kill_all()
    (work / "debian").symlink_to(await _unpack_debian())
    await _unpack_bundle(bundle or await _make_bundle(work), Supplies(work).bundle)


async def host(program, *args, cwd=None):
    """Run one of this machine's own programs."""
    chdir = [shutil.which("env"), f"--chdir={cwd}"] if cwd else []
    return await run([*chdir, shutil.which(program), *args], os.environ)


async def _unpack_debian():
    """Not installed, so that no service starts."""
    cache = platformdirs.user_cache_path("piton-sandbox") / "_".join(["debian", *DEBIAN])
    if cache.exists():
        return cache
    say(f"Unpacking {', '.join(DEBIAN)} from Debian's packages, once, into {cache}")
    with tempfile.TemporaryDirectory(dir=cache.parent) as scratch:
        try:
            await host("apt-get", "download", *DEBIAN, cwd=scratch)
        except SandboxError as error:
            cause = str(error).splitlines()[-1]
            raise SandboxError(f"apt-get download failed; try apt-get update. {cause}") from None
        await host("sh", "-ec", "for deb in *.deb; do dpkg -x $deb root; done", cwd=scratch)
        Path(scratch, "root").rename(cache)  # noqa: ASYNC240 (nothing else is running)
    return cache


async def _make_bundle(work):
    say("Making the bundle")
    return (await host(sys.executable, ROOT / "scripts/bundle.py", "--output", work)).strip()


async def _unpack_bundle(archive, directory):
    directory.mkdir()
    await host("tar", "-xzf", archive, "--strip-components=1", "-C", directory)
    await host("sha256sum", "--check", "--quiet", "SHA256SUMS", cwd=directory)
