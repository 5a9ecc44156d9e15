"""etcd, kube-apiserver and kube-controller-manager, on loopback."""

import platform
import socket
from contextlib import ExitStack
from pathlib import Path

import aiohttp

from piton_sandbox.api import Api, ApiError
from piton_sandbox.credentials import ENGINEER, Credentials
from piton_sandbox.network import KUBELET_ADDRESS_TYPE
from piton_sandbox.processes import Children, wait_until_ready
from piton_sandbox.workspace import Workspace

# By their short names, which every release knows.
CONTROLLERS = (
    "clusterrole-aggregation",
    "deployment",
    "disruption",
    "ephemeral-volume",
    "garbagecollector",
    "job",
    "namespace",
    "nodelifecycle",
    "persistentvolume-binder",
    "podgc",
    "pv-protection",
    "pvc-protection",
    "replicaset",
    "resourcequota",
    "serviceaccount",
    "statefulset",
)
MISSED_LEASES = 5


class ControlPlane:
    def __init__(self, workspace: Workspace, servers: Path, children: Children) -> None:
        self._workspace = workspace
        self._servers = servers
        self._children = children
        self._port, self._etcd_port, self._peer_port = _free_ports(3)
        self.server = f"https://127.0.0.1:{self._port}"
        keys = self.credentials = Credentials(workspace.pki)
        others = {ENGINEER: keys.engineer_token}
        keys.write_kubeconfig(workspace.kubeconfig, self.server, keys.admin_token, **others)

    def start_etcd(self, tools: Path) -> None:
        clients = f"http://127.0.0.1:{self._etcd_port}"
        peers = f"http://127.0.0.1:{self._peer_port}"
        self._etcd = self._children.start(
            "etcd",
            [
                tools / "etcd",
                "--unsafe-no-fsync",
                f"--data-dir={self._workspace.etcd}",
                f"--listen-client-urls={clients}",
                f"--advertise-client-urls={clients}",
                f"--listen-peer-urls={peers}",
                f"--initial-advertise-peer-urls={peers}",
                f"--initial-cluster=default={peers}",
                f"--quota-backend-bytes={8 * 2**30}",
                # A lone member need not wait a second to elect itself.
                "--heartbeat-interval=20",
                "--election-timeout=100",
            ],
            {"ETCD_UNSUPPORTED_ARCH": "arm64"} if platform.machine() == "aarch64" else {},
        )

    async def start_api_server(self, api: Api, service_range: str) -> None:
        keys = self.credentials
        self._api_server = self._children.start(
            "kube-apiserver",
            [
                self._servers / "kube-apiserver",
                f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                f"--secure-port={self._port}",
                f"--tls-cert-file={keys.serving_certificate}",
                f"--tls-private-key-file={keys.serving_key}",
                f"--token-auth-file={keys.token_file}",
                "--authorization-mode=RBAC",
                f"--service-account-issuer={self.server}",
                f"--service-account-key-file={keys.signing_key}",
                f"--service-account-signing-key-file={keys.signing_key}",
                f"--service-cluster-ip-range={service_range}",
                "--allow-privileged",
                # A node's InternalIP is only data, and must never be dialled.
                f"--kubelet-preferred-address-types={KUBELET_ADDRESS_TYPE}",
                f"--kubelet-certificate-authority={keys.ca_file}",
                f"--kubelet-client-certificate={keys.serving_certificate}",
                f"--kubelet-client-key={keys.serving_key}",
                # Nodes are born Ready. The controller still taints those that stop being so.
                "--disable-admission-plugins=TaintNodesByCondition",
            ],
            {},
        )
        await wait_until_ready(lambda: answers(api, "/readyz"), self._api_server, self._etcd)

    async def kill_api_server(self) -> None:
        self._api_server.process.kill()
        await self._api_server.wait()

    async def start_controllers(self, api: Api, lease_seconds: float) -> None:
        # Then, nodelifecycle evicted for taints too, and there was a second port to close.
        is_old = (await api.get("/version"))["gitVersion"].startswith("v1.21.")
        controllers = CONTROLLERS if is_old else (*CONTROLLERS, "taint-eviction-controller")
        manager = self._children.start(
            "kube-controller-manager",
            [
                self._servers / "kube-controller-manager",
                f"--kubeconfig={self._workspace.kubeconfig}",
                "--leader-elect=false",
                "--secure-port=0",
                *(["--port=0"] if is_old else []),
                f"--controllers={','.join(controllers)}",
                "--kube-api-qps=5000",
                "--kube-api-burst=5000",
                f"--node-monitor-grace-period={lease_seconds * MISSED_LEASES}s",
                f"--node-monitor-period={lease_seconds / 2}s",
            ],
            {},
        )
        # Until this account exists, pods are refused.
        account = "/api/v1/namespaces/default/serviceaccounts/default"
        await wait_until_ready(lambda: answers(api, account), manager)


async def answers(api: Api, path: str) -> bool:
    try:
        await api.get(path)
    except (ApiError, aiohttp.ClientError):
        return False
    return True


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for reserved in sockets:
            reserved.bind(("127.0.0.1", 0))
        return [reserved.getsockname()[1] for reserved in sockets]
