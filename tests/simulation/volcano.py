"""Volcano's job controller in simulated time, written from its source at 1.15.

Its cache hears of a pod at once, and its requests wait in a queue. So a request from before a
pod's deletion makes the pod again, and only then is the deletion seen as `PodEvicted`.
"""

from collections import deque

from piton.api.base import Key, merged
from piton.api.resources import POD, POD_GROUP
from tests.simulation import external
from tests.simulation.external import VOLCANO_JOB, Hosting, reference

VERSION = "volcano.sh/job-version"
OUT_OF_SYNC = "volcano.sh/controller-out-of-sync"
SYNC = ("OutOfSync", 0)


class WithVolcanoJob(Hosting):
    """One job, `vc`. A step of its controller is one request, or one write of a restart."""

    def __init__(self, nodes, replicas, labels, *, restarts_on=()):
        self._requests, self._kill, self._busy_until = deque(), None, 0
        self.job_version, self.ever_bound = 0, {}
        super().__init__(nodes)
        self._replicas, self._labels = replicas, labels
        self._restarts_on, self.seconds_per_write = restarts_on, 0
        job = self.put(VOLCANO_JOB, {"metadata": {"name": "vc", "namespace": "default"}})
        self._owner = reference(VOLCANO_JOB, job)
        self._requests.append(SYNC)

    def publish(self, resource, raw, *, deleted):
        super().publish(resource, raw, deleted=deleted)
        if resource not in (POD, POD_GROUP):
            return
        marks = raw["metadata"].get("annotations", {})
        if raw["spec"].get("nodeName"):
            self.ever_bound[raw["metadata"]["uid"]] = raw["metadata"]["name"]
        is_evicted = resource == POD and deleted and OUT_OF_SYNC not in marks
        request = ("PodEvicted", int(marks[VERSION])) if is_evicted else SYNC
        if request not in self._requests:
            self._requests.append(request)

    def settle(self):
        super().settle()
        while (self._kill or self._requests) and self._busy_until <= self.now:
            self._step()
            super().settle()
        return self

    def wait(self, seconds):
        for _ in range(seconds):
            super().wait(1).settle()
        return self

    def _step(self):
        if self._kill:
            self._kill = self._kill if next(self._kill, False) else None
            self._busy_until = self.now + self.seconds_per_write
            return
        event, version = self._requests.popleft()
        if event in self._restarts_on and version >= self.job_version:
            self._kill = self._restart()
        else:
            self._sync()

    def _sync(self):
        if not self.stored[POD_GROUP]:
            group = external.volcano_group(self._owner, {"w": self._replicas}, self._labels)
            self.put(POD_GROUP, group)
        if self.only(POD_GROUP)["status"]["phase"] == "Pending":
            return
        marks = {"metadata": {"annotations": {VERSION: str(self.job_version)}}}
        for index in range(self._replicas):
            if Key("default", f"vc-w-{index}") not in self.stored[POD]:
                self.put(POD, merged(external.volcano_pod(self._owner, "w", index), marks))
                self._busy_until = self.now + self.seconds_per_write

    def _restart(self):
        """It marks every pod, then deletes each by name, and then the PodGroup."""
        self.job_version += 1
        pods = self.stored[POD]
        doomed = [key for key in pods if "deletionTimestamp" not in pods[key]["metadata"]]
        for key in filter(pods.__contains__, doomed):
            yield self.patch(POD, key, {"metadata": {"annotations": {OUT_OF_SYNC: "true"}}})
        for key in filter(pods.__contains__, doomed):
            self.delete_pod(key)
            yield key
        self.remove(POD_GROUP, *self.stored[POD_GROUP])
