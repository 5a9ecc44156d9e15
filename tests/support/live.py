"""The sandbox as end-to-end tests use it: a record of every change, and waits on conditions."""

import asyncio
import os
import signal
import time
from collections import defaultdict
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress

from piton_sandbox import ApiError, Sandbox
from tests.support import objects, promises
from tests.support.forking import fork_operator

JOBS = "/apis/mindxdl.gitee.com/v1/namespaces/default/ascendjobs"
PODS = "/api/v1/namespaces/default/pods"
CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"
LEASE = "/apis/coordination.k8s.io/v1/namespaces/piton-system/leases/piton"
IMPATIENT = ("--node-lost-seconds", "1", "--fault-settle-seconds", "1")
_WATCHED = {
    "Pod": "/api/v1/pods",
    "Node": "/api/v1/nodes",
    "ConfigMap": "/api/v1/configmaps",
    "Gang": "/apis/piton.sh/v1alpha1/gangs",
    "AscendJob": "/apis/mindxdl.gitee.com/v1/ascendjobs",
}
_ALSO_SEEN = {
    "Event": "/api/v1/events",
    "Service": "/api/v1/services",
    "PodGroup": "/apis/scheduling.volcano.sh/v1beta1/podgroups",
}
_RECORDS = "/apis/piton.sh/v1alpha1/namespaces/default/jobrecords"
APPS = "/apis/apps/v1/namespaces/default"
_WORKLOADS = [f"{APPS}/{kind}" for kind in ("deployments", "replicasets", "statefulsets")]
_PATIENCE_SECONDS = 40
_QUIET_SECONDS = 0.3


async def logged(operator, text, times=1):
    """There is nothing to watch, so this polls."""
    async with asyncio.timeout(_PATIENCE_SECONDS):
        while operator.log.read_text().count(text) < times:  # noqa: ASYNC110
            await asyncio.sleep(0.02)


@contextmanager
def paused(operator):
    os.kill(operator.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(operator.pid, signal.SIGCONT)


@asynccontextmanager
async def standing_by(sandbox, *args, env=None):
    """A second operator, beside the one that leads."""
    operator = await sandbox.start_operator(*args, env=env, wait=False)
    try:
        await logged(operator, "Standing by")
        yield operator
    finally:
        await operator.stop()
    assert "Traceback" not in operator.log.read_text()


class Operators:
    """One operator is shared by the tests, and restarted only if a test needs other settings."""

    def __init__(self, sandbox):
        self._sandbox = sandbox
        self._started_with = None
        self.current = None

    async def use(self, *args, env=None):
        if self._started_with != (args, env):
            await self.stop()
            # A fork is too late to change what is imported.
            start = Sandbox.start_operator if "PYTHONPATH" in (env or {}) else fork_operator
            self.current = await start(self._sandbox, *args, env=env)
            self._started_with = (args, env)
        return self.current

    async def kill(self):
        await self.current.kill()
        await self.stop()

    async def stop(self):
        if self.current:
            await self.current.stop()
        self.current = self._started_with = None
        # In place of waiting for a killed leader's Lease to run out.
        with suppress(ApiError):
            await self._sandbox.api.delete(LEASE)


class LiveCluster:
    def __init__(self, sandbox, operators):
        self.sandbox = sandbox
        self.api = sandbox.api
        self.operators = operators
        self.history = []
        self.seen = defaultdict(dict)
        self._changed = asyncio.Event()
        self._listed = {kind: asyncio.Event() for kind in _WATCHED | _ALSO_SEEN}

    async def record(self):
        await asyncio.gather(*(self._follow(*each) for each in (_WATCHED | _ALSO_SEEN).items()))

    async def listed(self):
        for each in self._listed.values():
            await each.wait()

    async def _follow(self, kind, path):
        async for change, raw in self.api.follow(path, listed=self._listed[kind]):
            if kind in _WATCHED:
                now = time.monotonic()
                self.history.append(promises.Change(kind, change == "DELETED", raw, now))
            key = (raw["metadata"].get("namespace", ""), raw["metadata"]["name"])
            if change == "DELETED":
                self.seen[kind].pop(key, None)
            else:
                self.seen[kind][key] = raw
            self._changed.set()

    async def until(self, holds, patience=_PATIENCE_SECONDS):
        try:
            async with asyncio.timeout(patience):
                while not (result := holds()):
                    self._changed.clear()
                    await self._changed.wait()
        except TimeoutError:
            raise AssertionError(f"timed out; {self._account()}") from None
        return result

    async def quiet(self):
        """Promise 9: once nothing changes, neither does anything that the operator writes."""
        async with asyncio.timeout(_PATIENCE_SECONDS):
            with suppress(TimeoutError):
                while True:
                    self._changed.clear()
                    await asyncio.wait_for(self._changed.wait(), _QUIET_SECONDS)

    def _account(self):
        said = [
            f"{key[1]}: {each['type']}={each['status']} {each.get('reason')} {each.get('message')}"
            for key, job in self.seen["AscendJob"].items()
            for each in job.get("status", {}).get("conditions", [])
        ]
        said += [
            f"{key[1]}: {gang['status']['message']}" for key, gang in self.seen["Gang"].items()
        ]
        log = self.operators.current.log.read_text()[-3000:] if self.operators.current else ""
        return "\n".join(["the jobs say:", *said, "the operator's log ends:", log])

    async def ensure_namespace(self, name):
        await self.api.put("/api/v1/namespaces", {"metadata": {"name": name}})

    async def submit(self, *args, **options):
        raw = args[0] if args and isinstance(args[0], dict) else objects.job(*args, **options)
        return await self.api.create(JOBS, raw)

    async def run(self, name="train", *args, **options):
        await self.submit(name, *args, **options)
        return await self.running(name)

    async def running(self, name="train", attempt=0, namespace="default", size=None):
        """Wait for the attempt to run with its rank table, and return its pods."""

        def holds():
            job = self.job(name, namespace)
            table = objects.condition(job, "RankTableReady").get("message", "")
            pods = self.pods(name).values()
            return (
                objects.state_of(job) == "Running"
                and table.endswith(f"attempt {attempt}.")
                and self.table(name, namespace).get("status") == "completed"
                and self.table_data(name, namespace).get("attempt", "0") == str(attempt)
                and len(pods) == (size or self._replicas(job))
                and all(objects.attempt_of(pod) == attempt for pod in pods)
                and all(pod["status"]["phase"] == "Running" for pod in pods)
                and self.pods(name)
            )

        return await self.until(holds)

    @staticmethod
    def _replicas(job):
        return sum(role.get("replicas", 1) for role in job["spec"]["replicaSpecs"].values())

    async def says(self, kind, text, name="train"):
        """Wait for a condition whose reason or message has the text, and return its message."""

        def holds():
            found = objects.condition(self.job(name), kind)
            return text in f"{found.get('reason')} {found.get('message')}" and found["message"]

        return await self.until(holds)

    async def reaches(self, state, name="train"):
        await self.until(lambda: objects.state_of(self.job(name)) == state)
        return self.job(name)

    def job(self, name="train", namespace="default"):
        return self.seen["AscendJob"].get((namespace, name), {})

    def gang(self, name="train"):
        uid = self.job(name)["metadata"]["uid"]
        return self.seen["Gang"].get(("default", f"{name}-{uid}"), {}).get("status", {})

    def pods(self, name="train"):
        return {
            key[1].removeprefix(f"{name}-"): pod
            for key, pod in sorted(self.seen["Pod"].items())
            if pod["metadata"].get("labels", {}).get("job-name") == name
        }

    async def serving(self, prefix, replicas, table=None, unlike=()):
        """Wait for another controller's pods to run with their rank table, and return them."""

        def holds():
            pods = {
                key[1]: pod for key, pod in self.seen["Pod"].items() if key[1].startswith(prefix)
            }
            running = {
                pod["status"].get("podIP")
                for pod in pods.values()
                if pod["status"]["phase"] == "Running" and pod["metadata"]["uid"] not in unlike
            }
            listed = {
                each["container_ip"] for each in self.table(table or prefix).get("server_list", ())
            }
            return len(pods) == len(running) == replicas and listed == running and pods

        return await self.until(holds)

    def nodes(self, name="train"):
        return [promises.node_of(pod) for pod in self.pods(name).values()]

    def table_data(self, name="train", namespace="default"):
        return self.seen["ConfigMap"].get((namespace, f"rings-config-{name}"), {}).get("data", {})

    def table(self, name="train", namespace="default"):
        return promises.table_in({"data": self.table_data(name, namespace)})

    def evidence(self, name="train"):
        return self.seen["ConfigMap"].get(("default", f"piton-evidence-{name}"), {}).get("data", {})

    def reasons_about(self, raw, kind="Warning"):
        """Of Piton's Events of that type, with one entry for each time that it was sent."""
        events = (each for each in self.events_about(raw) if each["type"] == kind)
        return sorted(each["reason"] for each in events for _ in range(each.get("count", 1)))

    def events_about(self, raw):
        about = (
            each
            for each in self.seen["Event"].values()
            if each["source"].get("component") == "piton"
        )
        return [each for each in about if each["involvedObject"]["uid"] == raw["metadata"]["uid"]]

    async def recorded(self, name, holds):
        """Wait for the live job's record, which is written a moment after its Gang."""
        gang = self.seen["Gang"]["default", f"{name}-{self.job(name)['metadata']['uid']}"]
        async with asyncio.timeout(_PATIENCE_SECONDS), aclosing(self.api.follow(_RECORDS)) as seen:
            async for _, raw in seen:
                if raw["status"]["gangUID"] == gang["metadata"]["uid"] and holds(raw["status"]):
                    return

    async def delete_jobs(self):
        for namespace, name in list(self.seen["AscendJob"]):
            with suppress(ApiError):
                await self.api.delete(f"{JOBS.replace('default', namespace)}/{name}")
        await self.until(lambda: not self.seen["AscendJob"])

    async def clear(self):
        await self.delete_jobs()
        for path in _WORKLOADS:
            await self.api.delete(path, {"propagationPolicy": "Background"})
        await self.sandbox.stop_clusterd(delete=True)
        await self.sandbox.remove_nodes()
        for namespace, name in list(self.seen["Pod"]):
            with suppress(ApiError):
                path = f"/api/v1/namespaces/{namespace}/pods/{name}"
                await self.api.delete(path, {"gracePeriodSeconds": 0})
        for namespace, name in list(self.seen["ConfigMap"]):
            if name.startswith(("rings-", "reset-", "mindx-dl-")):
                with suppress(ApiError):
                    await self.api.delete(f"/api/v1/namespaces/{namespace}/configmaps/{name}")
        await self.until(
            lambda: (
                not any(self.seen[kind] for kind in ("Pod", "Gang", "PodGroup", "Node"))
                and not any(map(promises.owner, self.seen["Service"].values()))
            )
        )


@asynccontextmanager
async def checked_cluster(sandbox, operators):
    """An empty cluster with an operator, whose promises are checked at the end."""
    operator = await operators.use(*IMPATIENT)
    logged_before = len(operator.log.read_text())
    live = LiveCluster(sandbox, operators)
    recording = asyncio.create_task(live.record())
    await live.listed()
    try:
        yield live
        await live.quiet()
        assert not promises.broken_promises(live.history)
        assert "Traceback" not in operator.log.read_text()[logged_before:]
    finally:
        await live.clear()
        recording.cancel()
