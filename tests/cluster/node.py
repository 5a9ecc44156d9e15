"""A real node: containerd and a kubelet, with their own /run, /var/lib and /var/log."""

import json
import os
import resource
import shutil
from pathlib import Path

from piton_sandbox.processes import run, wait_until_ready
from tests.cluster.images import BUSYBOX
from tests.cluster.isolation import add_address, add_disk

SOCKET = "run/containerd/containerd.sock"
DISK_BYTES, LOG_BYTES = 64 * 2**20, 64 * 2**10
CONTAINERD = """
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{pause}"
  # Lowering a score takes CAP_SYS_RESOURCE, which root in a container may lack.
  restrict_oom_score_adj = true
  disable_apparmor = true
  cni = {{ bin_dir = "{plugins}", conf_dir = "/run/cni" }}
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix:///{SOCKET}",
    "cgroupDriver": "cgroupfs",
    "volumePluginDir": "/var/lib/volume-plugins",
    "resolvConf": "",
    # The nodes share one network.
    "healthzPort": 0,
    # So that a test can outgrow a log file in seconds.
    "containerLogMaxSize": str(LOG_BYTES),
    "containerLogMonitorInterval": "3s",
    # Its disk is a small one of its own, and it is to notice soon when that fills.
    "evictionHard": {"nodefs.available": "10%"},
    "volumeStatsAggPeriod": "2s",
    # The machine is not the kubelet's to manage.
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "imageGCHighThresholdPercent": 100,
    "makeIPTablesUtilChains": False,
    "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
    "oomScoreAdj": 0,
    "protectKernelDefaults": True,
}
# Run in a new mount namespace, with the node's directory, then a command.
BOOT = """
cd "$1"; shift
mount --no-mtab --bind log /var/log
mount --no-mtab --bind run /run
mount --no-mtab --rbind lib /var/lib
mount --no-mtab --make-rshared /
exec "$@"
"""


class Node:
    def __init__(self, machine, supplies, children, logs):
        self.machine = machine
        self._supplies = supplies
        self._children = children
        self._root = Path("/var/lib/nodes", machine.name)
        self._logs = logs / machine.name
        self._environment = {"PATH": f"{supplies.path}:{os.environ['PATH']}"}
        self._disk = self._root / "lib/kubelet"
        self.plugin_directory = self._disk / "device-plugins"

    async def start(self, kubeconfig, client_ca, images):
        name = self.machine.name
        add_address(self.machine.ip)
        self._write_files()
        add_disk(self._disk, DISK_BYTES)
        unshare = [shutil.which("unshare"), "--mount", "sh", "-ec", BOOT, "-", self._root]
        self._containerd = self._children.start(
            f"{name}-containerd",
            [*unshare, "containerd", "--config=/run/containerd.toml"],
            self._environment,
        )
        await wait_until_ready(_exists(self._root / SOCKET), self._containerd)
        for archive in images:
            (self._root / "lib" / archive.name).hardlink_to(archive)
            await self.ctr("images", "import", f"/var/lib/{archive.name}")
        kubelet = self._children.start(
            f"{name}-kubelet",
            self._on_node(
                self._supplies.kubernetes / "kubelet",
                "--config=/run/kubelet.json",
                f"--kubeconfig={kubeconfig}",
                f"--hostname-override={name}",
                f"--node-ip={self.machine.ip}",
                f"--address={self.machine.ip}",
                f"--client-ca-file={client_ca}",
            ),
            self._environment,
        )
        await wait_until_ready(_exists(self.plugin_directory / "kubelet.sock"), kubelet)

    async def ctr(self, *args):
        return await run(self._on_node("ctr", "--namespace=k8s.io", *args), self._environment)

    def fill_disk(self):
        (self._disk / "ballast").write_bytes(bytes(shutil.disk_usage(self._disk).free - 2**20))

    def fill_empty_dirs(self, pod):
        for volume in self._disk.glob(f"pods/{pod['metadata']['uid']}/volumes/*empty-dir/*"):
            (volume / "ballast").write_bytes(bytes(2 * 2**20))

    def output_of(self, pod):
        logs = sorted(self._logs.glob(f"pods/*_{pod['metadata']['uid']}/*/*.log"))
        lines = (line for log in logs for line in log.read_text().splitlines())
        # Each line begins with a time, a stream and a flag.
        return [line.split(" ", 3)[3] for line in lines]

    def rotations_of(self, pod):
        """The times in the names of the rotated files that the kubelet still keeps."""
        rotated = self._logs.glob(f"pods/*_{pod['metadata']['uid']}/*/*.log.*")
        return {each.name.split(".")[2] for each in rotated}

    def _on_node(self, *command):
        target = f"--target={self._containerd.process.pid}"
        return [shutil.which("nsenter"), target, "--mount", *command]

    def _write_files(self):
        for directory in (self._root / "run/cni", self._disk, self._logs):
            directory.mkdir(parents=True)
        (self._root / "log").symlink_to(self._logs)
        # Each pod has a link of its own to the namespace that the nodes share.
        addresses = {
            "type": "host-local",
            "subnet": f"10.244.{self.machine.serial}.0/24",
            "routes": [{"dst": "0.0.0.0/0"}],
        }
        network = {"cniVersion": "0.4.0", "name": "pods", "type": "ptp", "ipam": addresses}
        plugins = self._supplies.debian / "usr/lib/cni"
        files = {
            "cni/pods.conf": json.dumps(network),
            "containerd.toml": CONTAINERD.format(pause=BUSYBOX, plugins=plugins),
            "kubelet.json": json.dumps(KUBELET),
        }
        for name, text in files.items():
            (self._root / "run" / name).write_text(text)


def _exists(path):
    async def exists():
        return path.exists()

    return exists
