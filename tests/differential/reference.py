"""A real API server and kube-scheduler, and no controller that could change an object.

The scheduler hands its extender the nodes that passed every filter. Ours notes them and turns them
all down, so no pod is bound and one cluster serves many pods.
"""

import asyncio
import json
import tempfile
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from piton.api.resources import NAMESPACE, POD
from piton_sandbox.api import Api, ApiError
from piton_sandbox.control_plane import ControlPlane
from piton_sandbox.network import SIMULATED
from piton_sandbox.processes import Children
from piton_sandbox.tools import ensure_tools
from piton_sandbox.workspace import Workspace

_PATIENCE_SECONDS = 60
_AN_HOUR = {"gracePeriodSeconds": 3600}


class Verdict(NamedTuple):
    nodes: frozenset[str]
    condition: dict


@asynccontextmanager
async def reference():
    with tempfile.TemporaryDirectory(prefix="piton-differential-") as directory:
        workspace = Workspace(Path(directory))
        with workspace.claimed():
            children = Children(workspace)
            try:
                tools = await ensure_tools(children, print)
                plane = ControlPlane(workspace, tools, children)
                keys = plane.credentials
                async with Api(plane.server, keys.ca_file, keys.admin_token, connections=16) as api:
                    plane.start_etcd(tools)
                    await plane.start_api_server(api, SIMULATED.services)
                    yield Reference(api, workspace, tools, children)
            finally:
                children.kill_all()


class Reference:
    def __init__(self, api, workspace, tools, children):
        self.api = api
        self._workspace, self._tools, self._children = workspace, tools, children

    async def add_namespace(self, name, labels):
        await self.api.create(NAMESPACE.path(), {"metadata": {"name": name, "labels": labels}})
        account = {"metadata": {"name": "default"}}
        await self.api.create(f"/api/v1/namespaces/{name}/serviceaccounts", account)

    async def store(self, resource, raw):
        """Create an object, then apply what a create cannot: status, later labels and deletion."""
        meta = dict(raw["metadata"])
        terminating, relabelled = meta.pop("terminating", False), meta.pop("relabelled", None)
        namespace = meta.get("namespace", "")
        stored = await self.api.create(resource.path(namespace), raw | {"metadata": meta})
        path = resource.path(namespace, meta["name"])
        if "status" in raw:
            await self.api.patch(f"{path}/status", {"status": raw["status"]})
        if relabelled:
            await self.api.patch(path, {"metadata": {"labels": relabelled}})
        if terminating:
            await self.api.delete(path, _AN_HOUR)
        return stored

    async def listed(self, resource):
        return (await self.api.get(resource.path()))["items"]

    async def wipe(self, resource):
        async def remove(meta):
            path = resource.path(meta.get("namespace", ""), meta["name"])
            await self.api.discard(path, {"gracePeriodSeconds": 0})
            if meta.get("finalizers"):
                try:
                    await self.api.patch(path, {"metadata": {"finalizers": None}})
                except ApiError as error:
                    if error.status != 404:
                        raise

        await asyncio.gather(*(remove(each["metadata"]) for each in await self.listed(resource)))

    async def verdicts(self, names):
        """Each pod's verdict, from a new scheduler: it lists first, so its cache is never stale."""
        passed = {}

        async def refuse_all(request):
            asked = await request.json()
            passed[asked["Pod"]["metadata"]["name"]] = frozenset(asked["NodeNames"])
            refused = dict.fromkeys(asked["NodeNames"], "would do")
            return web.json_response({"NodeNames": [], "FailedAndUnresolvableNodes": refused})

        application = web.Application()
        application.router.add_post("/filter", refuse_all)
        runner = web.AppRunner(application, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        scheduler = self._start_scheduler(runner.addresses[0][1])
        try:
            conditions = await self._conditions(names)
        except TimeoutError:
            raise scheduler.failure("did not judge every pod") from None
        finally:
            scheduler.process.kill()
            await scheduler.wait()
            await runner.cleanup()
        return {name: Verdict(passed.get(name, frozenset()), conditions[name]) for name in names}

    async def _conditions(self, names):
        conditions = {}
        async with (
            asyncio.timeout(_PATIENCE_SECONDS),
            aclosing(self.api.follow(POD.path())) as pods,
        ):
            async for _, pod in pods:
                for condition in pod["status"].get("conditions", ()):
                    if condition["type"] == "PodScheduled":
                        conditions[pod["metadata"]["name"]] = condition
                if conditions.keys() >= names:
                    break
        return conditions

    def _start_scheduler(self, port):
        configuration = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {
                "kubeconfig": str(self._workspace.kubeconfig),
                "qps": 2000,
                "burst": 4000,
            },
            "leaderElection": {"leaderElect": False},
            "percentageOfNodesToScore": 100,
            "profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
            "extenders": [
                {
                    "urlPrefix": f"http://127.0.0.1:{port}",
                    "filterVerb": "filter",
                    "nodeCacheCapable": True,
                    "httpTimeout": f"{_PATIENCE_SECONDS}s",
                }
            ],
        }
        file = self._workspace.caches / "scheduler.json"
        file.write_text(json.dumps(configuration))
        command = [self._tools / "kube-scheduler", f"--config={file}", "--secure-port=0"]
        return self._children.start("kube-scheduler", command, {})
