"""Piton's image, built from the bundle, and stand-ins for those that a registry would give."""

import os
import re
import shutil
from pathlib import Path

from piton_sandbox.processes import run
from tests.cluster.supplies import host

REGISTRY = "registry.invalid"
BASE = f"{REGISTRY}/python:base"
BUSYBOX = f"{REGISTRY}/busybox:1"
STORE = Path("/var/lib/images")
_UNUSED = shutil.ignore_patterns("include", "share", "man", "conda-meta", "*.a", "*-conda-*")


async def build_images(supplies, tag):
    """Return the archives of Piton's image and of one for pod sandboxes and jobs."""
    _prepare_store(supplies)
    piton = f"{REGISTRY}/piton:{tag}"
    root = STORE / "scratch/root"
    await _add_busybox(supplies, root)
    await _from_scratch(supplies, root, BUSYBOX, 'CMD ["sleep", "inf"]')
    await _add_python(supplies, root)
    await _from_scratch(supplies, root, BASE, "ENV PATH=/usr/local/bin:/bin")
    await _build(supplies, piton, supplies.bundle, f"--build-arg=BASE_IMAGE={BASE}")
    archives = {BUSYBOX: STORE / "busybox.tar", piton: STORE / "piton.tar"}
    for image, archive in archives.items():
        await _buildah(supplies, "push", image, f"docker-archive:{archive}:{image}")
    return list(archives.values())


def _prepare_store(supplies):
    STORE.mkdir()
    (STORE / "policy.json").write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
    # Buildah looks for netavark even when it makes no network.
    (STORE / "containers.conf").write_text(f"""
        engine.helper_binaries_dir = ["{supplies.debian}/usr/lib/podman"]
        network.network_config_dir = "{STORE}/networks"
    """)


async def _add_busybox(supplies, root):
    for directory in ("bin", "tmp"):
        (root / directory).mkdir(parents=True)
    busybox = shutil.copy(next(supplies.debian.glob("**/bin/busybox")), root / "bin")
    for applet in set((await host(busybox, "--list")).split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")


async def _add_python(supplies, root):
    shutil.copytree(supplies.python, root / "usr/local", symlinks=True, ignore=_UNUSED)
    # The C library with its loader, and the two more that wheels count on.
    linked = await host("ldd", supplies.python / "bin/python")
    needed = {Path(each) for each in re.findall(r"\s(/(?:usr/)?lib\S+) \(", linked)}
    [libraries] = {each.parent for each in needed if each.name == "libc.so.6"}
    for library in needed | {libraries / "librt.so.1", libraries / "libgcc_s.so.1"}:
        copy = root / library.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)


async def _from_scratch(supplies, root, image, instruction):
    (root.parent / "Dockerfile").write_text(f"FROM scratch\nCOPY root /\n{instruction}\n")
    await _build(supplies, image, root.parent)


async def _build(supplies, image, context, *flags):
    # The "host" network is our namespace's, which has only loopback.
    offline = ("--pull=never", "--isolation=chroot", "--network=host")
    # Raising a limit to buildah's default takes a right that root in a container may lack.
    limits = ("--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024")
    await _buildah(supplies, "build", *offline, *limits, *flags, f"--tag={image}", context)


async def _buildah(supplies, verb, *args):
    storage = (f"--root={STORE}/layers", "--runroot=/run/buildah", "--storage-driver=overlay")
    await run(
        [supplies.buildah, *storage, verb, f"--signature-policy={STORE}/policy.json", *args],
        {
            "PATH": os.environ["PATH"],
            "HOME": str(STORE),
            "TMPDIR": str(STORE),
            "CONTAINERS_CONF": f"{STORE}/containers.conf",
        },
    )
