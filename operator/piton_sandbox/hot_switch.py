"""ClusterD's side of the hot switch. The training process always pauses and resumes when told."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from piton_sandbox.api import Api, ApiError, Json
from piton_sandbox.pod import pod_path
from piton_sandbox.timing import Timing
from piton_sandbox.workers import cancel, log

IN_FLOW = "inHotSwitchFlow"
FOR_OPERATOR = "needOperatorOpe"
FOR_SCHEDULER = "needVolcanoOpe"
MOST_SUB_HEALTHY_PODS = 10
POLL_SECONDS = 0.02


def is_registered(group: Json) -> bool:
    labels = group["metadata"].get("labels", {})
    return (
        labels.get("subHealthyStrategy") == "hotSwitch"
        and labels.get("process-recover-enable") == "on"
        and labels.get("framework") in ("pytorch", "mindspore")
    )


def next_to_switch(group: Json, pods: list[Json], sub_healthy: list[Json]) -> Json | None:
    # A job that is not whole is in some other recovery.
    if len(pods) < group["spec"].get("minMember", 0) or not all(map(_is_running, pods)):
        return None
    movable = (pod for pod in sub_healthy if _annotation(pod, "hccl/rankIndex") not in ("", "0"))
    return min(movable, key=lambda pod: pod["metadata"]["name"], default=None)


class HotSwitches:
    def __init__(self, api: Api, pods: Mapping[str, Json], timing: Timing) -> None:
        self._api = api
        self._pods = pods
        self._timing = timing
        # Both by the job's UID.
        self._switching: dict[str, asyncio.Task[None]] = {}
        self._ignored: set[str] = set()

    async def close(self) -> None:
        await cancel(*self._switching.values())

    def consider(self, groups: Iterable[Json], is_sub_healthy: Callable[[Json], bool]) -> None:
        pods_by_job = defaultdict(list)
        for pod in self._pods.values():
            pods_by_job[_job_of(pod)].append(pod)
        for group in filter(is_registered, groups):
            job = _job_of(group)
            if not job or job in self._switching or job in self._ignored:
                continue
            sub_healthy = list(filter(is_sub_healthy, pods_by_job[job]))
            if len(sub_healthy) > MOST_SUB_HEALTHY_PODS:
                self._ignored.add(job)
            elif old := next_to_switch(group, pods_by_job[job], sub_healthy):
                self._switching[job] = asyncio.create_task(self._drive(job, old))

    async def _drive(self, job: str, old: Json) -> None:
        try:
            switched = await self._switch(old)
        except Exception:
            log.exception("The hot switch of %s failed", old["metadata"]["name"])
            switched = False
        finally:
            del self._switching[job]
        if not switched:
            self._ignored.add(job)

    async def _switch(self, old: Json) -> bool:
        await self._patch(old, annotations={IN_FLOW: "true", FOR_OPERATOR: "create"})
        backup = await self._running_backup(old)
        if backup is None:
            withdrawn = dict.fromkeys((IN_FLOW, "backupNewPodName", FOR_OPERATOR))
            late = self._backups(old)
            await self._patch(old, annotations=withdrawn)
            for pod in self._backups(old) or late:
                await self._patch(pod, annotations={FOR_OPERATOR: "delete"})
            return False
        await asyncio.sleep(self._timing.clusterd_seconds)  # training pauses
        await self._patch(old, annotations={FOR_SCHEDULER: "delete"})
        await self._patch(old, labels={"fault-type": "SubHealth"})
        while old["metadata"]["uid"] in self._pods:  # noqa: ASYNC110 (a plain dict has no event)
            await asyncio.sleep(POLL_SECONDS)
        await asyncio.sleep(self._timing.clusterd_seconds)  # training resumes
        await self._patch(backup, annotations={IN_FLOW: None})
        return True

    async def _running_backup(self, old: Json) -> Json | None:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self._timing.hot_switch_seconds
        while loop.time() < deadline:
            if running := list(filter(_is_running, self._backups(old))):
                return running[0]
            await asyncio.sleep(POLL_SECONDS)
        return None

    def _backups(self, old: Json) -> list[Json]:
        return [
            pod
            for pod in self._pods.values()
            if _annotation(pod, "backupSourcePodName") == old["metadata"]["name"]
            and _annotation(pod, "podType") == "backup"
            and _job_of(pod) == _job_of(old)
        ]

    async def _patch(self, pod: Json, **metadata: Mapping[str, str | None]) -> None:
        patch = {"metadata": {"uid": pod["metadata"]["uid"], **metadata}}
        try:
            await self._api.patch(pod_path(pod), patch)
        except ApiError as error:
            if not error.means_gone:
                raise


def _job_of(item: Json) -> str:
    owners = item["metadata"].get("ownerReferences", [])
    return next((owner["uid"] for owner in owners if owner.get("controller")), "")


def _annotation(pod: Json, key: str) -> str:
    return str(pod["metadata"].get("annotations", {}).get(key, ""))


def _is_running(pod: Json) -> bool:
    return pod["status"].get("phase") == "Running" and "deletionTimestamp" not in pod["metadata"]
