"""Namespaces and cgroups, so that a kubelet run as root changes nothing on this machine."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from piton_sandbox.errors import SandboxError, require_linux
from piton_sandbox.processes import tethered

PROGRAMS = ("apt-get", "dpkg", "ip", "ldd", "mount", "nsenter", "tar", "unshare")
NAMESPACES = ("--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--fork", "--mount-proc")
CGROUPS = Path("/sys/fs/cgroup")
# The kubelet insists on these, and they belong to the whole machine. It is shown copies.
KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def check_machine():
    require_linux()
    if os.geteuid():
        raise SandboxError("This test needs root, to run kubelets.")
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        raise SandboxError(f"This test needs a Debian-like system with {', '.join(missing)}.")
    if not find_spec("grpc_tools"):
        raise SandboxError("This test needs its extra: pip install -e '.[cluster]'")
    if "memory" not in _own_cgroups():
        raise SandboxError(
            "This test needs cgroup v1: boot with systemd.unified_cgroup_hierarchy=0"
        )
    trial = subprocess.run(["unshare", *NAMESPACES, "true"], capture_output=True, text=True)
    if trial.returncode:
        raise SandboxError(f"This test needs to make namespaces. {trial.stderr.strip()}")


def run_isolated(*command):
    """The command is process 1, so all that it starts or mounts ends with it."""
    with _child_cgroups() as cgroups:
        join = "".join(f"echo $$ > {cgroup}/cgroup.procs; " for cgroup in cgroups)
        unshare = ["unshare", *NAMESPACES, "--kill-child", *command]
        return subprocess.run(
            tethered(["/bin/sh", "-ec", f'{join}exec "$@"', "-", *unshare])
        ).returncode


def furnish():
    """Inside the namespaces: hide whatever the cluster would write to, and bring up loopback."""
    if os.getpid() != 1:
        raise SandboxError("This would mount over your own directories. Run: make test-cluster")
    hierarchies = _own_cgroups()
    for directory in ("/run", "/var/lib", "/var/log", CGROUPS):
        _mount("-t", "tmpfs", "tmpfs", directory)
    for name, (controllers, _) in hierarchies.items():
        (CGROUPS / name).mkdir()
        _mount("-t", "cgroup", "-o", controllers, "cgroup", CGROUPS / name)
    _mount("--bind", "-o", "ro", "/proc/sys", "/proc/sys")
    # These are the network namespace's own.
    _mount("--bind", "/proc/sys/net", "/proc/sys/net")
    _mount("-o", "remount,bind,rw", "/proc/sys/net")
    for name, value in KERNEL_SETTINGS.items():
        copy = Path("/run", name.replace("/", "."))
        copy.write_text(f"{value}\n")
        _mount("--bind", copy, f"/proc/sys/{name}")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def add_address(address):
    subprocess.run(["ip", "address", "add", f"{address}/32", "dev", "lo"], check=True)


def add_disk(directory, size_bytes):
    _mount("-t", "tmpfs", "-o", f"size={size_bytes}", "tmpfs", directory)


def _mount(*args):
    subprocess.run(["mount", "--no-mtab", *args], check=True)


def _own_cgroups():
    """By the directory of each v1 hierarchy: its mount options, and our cgroup in it."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return {
        name: (controllers if name == controllers else f"none,{controllers}", path.lstrip("/"))
        for _, controllers, path in lines
        if (name := controllers.removeprefix("name=")) and (CGROUPS / name).is_dir()
    }


@contextmanager
def _child_cgroups():
    made = []
    try:
        for name, (_, path) in _own_cgroups().items():
            parent = CGROUPS / name / path
            child = parent / f"piton-cluster-{os.getpid()}"
            child.mkdir()
            made.append(child)
            if name == "cpuset":
                for setting in ("cpuset.cpus", "cpuset.mems"):
                    (child / setting).write_text((parent / setting).read_text())
        yield made
    finally:
        for child in made:
            for directory, _, _ in os.walk(child, topdown=False):
                _remove_cgroup(Path(directory))


def _remove_cgroup(cgroup):
    # After an interrupt, the kernel may still be ending the namespace's processes.
    deadline = time.monotonic() + 30
    while (cgroup / "tasks").read_text() and time.monotonic() < deadline:
        time.sleep(0.1)
    cgroup.rmdir()
