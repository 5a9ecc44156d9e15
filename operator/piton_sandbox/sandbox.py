"""The sandbox as a whole: a control plane, a fleet, and the programs to use them with."""

import asyncio
import os
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Self

from piton_sandbox import bootstrap
from piton_sandbox.api import Api
from piton_sandbox.control_plane import ControlPlane
from piton_sandbox.errors import SandboxError, require_extra, require_linux
from piton_sandbox.fleet import Fleet
from piton_sandbox.network import SIMULATED, loopback_network
from piton_sandbox.operator_process import Operator
from piton_sandbox.processes import Children, run
from piton_sandbox.runtime import Runtime
from piton_sandbox.timing import Timing
from piton_sandbox.tools import NEWEST, SERVERS, ensure_tools
from piton_sandbox.workspace import Workspace

# Any of these could point a program at the user's own cluster.
FOREIGN_VARIABLES = ("KUBERNETES_", "HELM_")


class Sandbox(Fleet):
    """Use with `async with`. It starts with no nodes, and its processes end with it."""

    api: Api
    server: str
    ca_file: Path
    kubeconfig: Path
    operator_kubeconfig: Path
    operator_token: str
    tools: Path
    logs: Path

    def __init__(
        self,
        directory: Path | None = None,
        progress: Callable[[str], None] = lambda _: None,
        *,
        timing: Timing | None = None,
        processes: bool = False,
        kubernetes: str = NEWEST,
    ) -> None:
        if kubernetes not in SERVERS:
            raise SandboxError(f"Unknown Kubernetes {kubernetes!r}. Choose {' or '.join(SERVERS)}.")
        super().__init__(timing or Timing(), loopback_network() if processes else SIMULATED)
        self._processes = processes
        self._kubernetes = kubernetes
        self._runtime: Runtime | None = None
        self._directory = directory
        self._progress = progress

    async def __aenter__(self) -> Self:
        require_linux()
        require_extra()
        async with AsyncExitStack() as stack:
            directory = self._directory or Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="piton-sandbox-"))
            )
            self._workspace = Workspace(directory)
            stack.enter_context(self._workspace.claimed())
            self._children = Children(self._workspace)
            stack.callback(self._children.kill_all)
            await self._start(stack)
            self._cleanup = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._cleanup.aclose()

    async def _start(self, stack: AsyncExitStack) -> None:
        self.tools = await ensure_tools(self._children, self._progress)
        servers = await self.install(*SERVERS[self._kubernetes])
        plane = self._plane = ControlPlane(self._workspace, servers, self._children)
        self.server = plane.server
        self.ca_file = plane.credentials.ca_file
        self.kubeconfig = self._workspace.kubeconfig
        self.operator_kubeconfig = self._workspace.operator_kubeconfig
        self.logs = self._workspace.logs
        admin = plane.credentials.admin_token
        self.api = await stack.enter_async_context(self.client(admin))

        self._progress("Starting etcd and kube-apiserver")
        plane.start_etcd(self.tools)
        await plane.start_api_server(self.api, self._network.services)
        # Before the controllers: the garbage collector is slow to notice later CRDs.
        await bootstrap.install_crds(self.api)
        await bootstrap.create_namespaces(self.api)
        await bootstrap.create_user_roles(self.api)
        self.operator_token = await bootstrap.create_operator_account(self.api)
        plane.credentials.write_kubeconfig(
            self.operator_kubeconfig, self.server, self.operator_token
        )
        self._progress("Starting kube-controller-manager")
        await plane.start_controllers(self.api, self.timing.lease_seconds)
        if self._processes:
            self._runtime = Runtime(self._workspace.pods, self.logs / "pods")

        def connect(limit: int) -> Api:
            return Api(self.server, self.ca_file, admin, connections=limit)

        tls = plane.credentials.kubelet_tls()
        await stack.enter_async_context(self._simulating(connect, self._runtime, tls))

    async def restart_api_server(self, down_seconds: float = 0) -> None:
        """Kill it, start it again on the same port and etcd, and return once it is ready."""
        await self._plane.kill_api_server()
        await asyncio.sleep(down_seconds)
        await self._plane.start_api_server(self.api, self._network.services)

    def pod_log(self, namespace: str, name: str) -> str:
        """The output so far of every pod that has had this name."""
        if not self._runtime:
            raise SandboxError("pod_log needs Sandbox(processes=True). Use kubectl logs.")
        log = self._runtime.log(namespace, name)
        return log.read_text(errors="replace") if log.exists() else ""

    async def install(self, *packages: str) -> Path:
        """Return a directory of conda-forge programs for pods to run. It is cached per user."""
        return await ensure_tools(self._children, self._progress, packages)

    def client(self, token: str) -> Api:
        """A client under another identity. Use with `async with`."""
        return Api(self.server, self.ca_file, token)

    async def kubectl(self, *args: str | Path, stdin: str | None = None) -> str:
        return await run([self.tools / "kubectl", *args], self._environment(), stdin)

    async def helm(self, *args: str | Path) -> str:
        return await run([self.tools / "helm", *args], self._environment())

    async def start_operator(
        self, *args: str, env: Mapping[str, str] | None = None, wait: bool = True
    ) -> Operator:
        """Run `piton run` as its service account; with `wait`, until it says that it is ready."""
        environment = {**self.operator_environment(), **(env or {})}
        return await Operator.start(self._children, args, environment, wait=wait)

    def operator_environment(self) -> dict[str, str]:
        return {
            **self._environment(),
            "KUBECONFIG": str(self.operator_kubeconfig),
            "PITON_NAMESPACE": bootstrap.OPERATOR_NAMESPACE,
            "PYTHONUNBUFFERED": "1",
        }

    def _environment(self) -> dict[str, str]:
        caches = self._workspace.caches
        return {
            **{k: v for k, v in os.environ.items() if not k.startswith(FOREIGN_VARIABLES)},
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(caches / "kubectl"),
            "KUBERC": "off",
            "HELM_CACHE_HOME": str(caches / "helm/cache"),
            "HELM_CONFIG_HOME": str(caches / "helm/config"),
            "HELM_DATA_HOME": str(caches / "helm/data"),
        }
