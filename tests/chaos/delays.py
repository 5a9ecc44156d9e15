"""Promise 10: how long recoveries took while nothing but the tenant could have held them up.

Like the checker of the other promises, it reads raw objects and shares no code with the operator.
"""

import json
from collections import Counter, defaultdict
from typing import NamedTuple

from tests.chaos.hardware import CHIP, CRASH, NODE_FAULT, OF_A_POD
from tests.chaos.tenant import NAMESPACES
from tests.support.atlas import POLICY, RACKS, SHARED
from tests.support.objects import attempt_of, chips_of
from tests.support.promises import (
    DEVICE_INFO,
    annotation,
    has_exited_with_0,
    is_live,
    is_ready,
    listed_as,
    node_of,
    owner,
)

TO_EVICT, TO_BIND = "from the fault to the eviction", "with room and not bound"
_CHIPS_PER_NODE = 8


class Delay(NamedTuple):
    job: str
    stage: str
    began: float
    seconds: float


def delays(history, faults, disturbed):
    """Of each wait, its longest stretch outside the `disturbed` spans, if it has one."""
    if not history:
        return []
    waits = [*_waits_for_eviction(history, faults), *_WaitsForBinds(history, faults).ended]
    found = (Delay(job, stage, *_longest(span, disturbed)) for job, stage, span in waits)
    return [each for each in found if each.seconds > 0]


def _longest(span, disturbed):
    (began, ended), stretches = span, []
    for start, end in sorted((*disturbed, (ended, ended))):
        stretches.append((began, min(start, ended) - began))
        began = max(began, end)
    return max(stretches, key=lambda each: each[1])


def _is_the_tenants(raw):
    return raw["metadata"].get("namespace") in NAMESPACES


def _policy_served(node):
    if SHARED.keys() <= node["metadata"]["labels"].keys():
        return "chip1-softShareDev"
    return RACKS if annotation(node, "rackID") else None


def _waits_for_eviction(history, faults):
    """Starts from the faults, as one that the operator sleeps through leaves no incident."""
    running, left_at = {}, {}
    for change in (c for c in history if c.kind == "Pod" and not _is_the_tenants(c.raw)):
        pod, uid = change.raw, change.raw["metadata"]["uid"]
        if change.deleted or "deletionTimestamp" in pod["metadata"] or has_exited_with_0(pod):
            left_at.setdefault(uid, change.seen_at)
        elif pod["status"]["phase"] == "Running":
            running.setdefault(uid, (change.seen_at, pod))
    for fault in faults:
        for uid, (since, pod) in running.items():
            until = left_at.get(uid, history[-1].seen_at)
            if since <= fault.began < until and _must_evict(fault, pod):
                until = until if fault.kind == CRASH else min(until, fault.ended)
                yield pod["metadata"]["labels"]["job-name"], TO_EVICT, (fault.began, until)


def _must_evict(fault, pod):
    """A lost node, slow hardware and a restart in place each have a wait of their own."""
    if fault.kind == CRASH:
        return fault.pod_uid == pod["metadata"]["uid"] and pod["spec"]["restartPolicy"] == "Never"
    is_under = fault.node == node_of(pod) and fault.chip in (None, *chips_of(pod))
    return fault.kind in (CHIP, NODE_FAULT) and is_under


class _WaitsForBinds:
    """The spans in which a job's old pods were gone, and each new one could have had a node.

    Only a healthy, idle node of the job's kind counts. What the tenant keeps without using it
    counts as idle.
    """

    def __init__(self, history, faults):
        self._faults = [each for each in faults if each.kind not in OF_A_POD]
        self._objects = defaultdict(dict)
        self.ended, since = [], {}
        for change in history:
            self._see(change)
            now, waiting = change.seen_at, set(self._jobs_with_room(change.seen_at))
            self.ended += [(job, TO_BIND, (since.pop(job), now)) for job in since.keys() - waiting]
            since = dict.fromkeys(waiting, now) | since
        self.ended += [(job, TO_BIND, (began, now)) for job, began in since.items()]

    def _see(self, change):
        meta = change.raw["metadata"]
        known = self._objects[change.kind]
        key = meta["name"] if change.kind in ("Node", "ConfigMap") else meta["uid"]
        if change.deleted:
            known.pop(key, None)
        elif not _is_the_tenants(change.raw) or (change.kind == "Pod" and node_of(change.raw)):
            known[key] = change.raw

    def _jobs_with_room(self, now):
        for gang in self._objects["Gang"].values():
            job = self._objects["AscendJob"].get(owner(gang))
            missing = self._unbound(job, gang["status"]) if job else 0
            if 0 < missing <= self._room(job, gang, now):
                yield job["metadata"]["name"]

    def _unbound(self, job, status):
        last = status["incidents"][-1] if status["incidents"] else {}
        restarts = last.get("action") in ("RestartJob", "RestartPods")
        # A pause after a failed start is the job's own.
        if not restarts or "chipSecondsLost" in last or status["reason"] == "BackOff":
            return 0
        pods = [p for p in self._objects["Pod"].values() if owner(p) == job["metadata"]["uid"]]
        for pod in pods:
            meta = pod["metadata"]
            is_old = attempt_of(pod) < status["attempt"] or meta["uid"] in status["retiring"]
            if is_old or "deletionTimestamp" in meta:
                return 0
        replicas = sum(role["replicas"] for role in job["spec"]["replicaSpecs"].values())
        return replicas - sum(bool(node_of(pod)) for pod in pods)

    def _room(self, job, gang, now):
        """Of racks, only the one with most room counts: any rule of the job can be kept there."""
        policy, nodes = annotation(job, POLICY), self._objects["Node"]
        idle = (nodes[name] for name in self._idle_nodes(gang, now))
        by_rack = Counter(annotation(n, "rackID") for n in idle if _policy_served(n) == policy)
        if policy == RACKS:
            # Pods that stay hold their replacements to their own rack.
            pods = (p for p in self._objects["Pod"].values() if owner(p) == owner(gang))
            if held := {annotation(nodes[node_of(p)], "rackID") for p in pods if node_of(p)}:
                return min(by_rack[rack] for rack in held)
        return max(by_rack.values(), default=0)

    def _idle_nodes(self, gang, now):
        taken = {node_of(pod) for pod in self._objects["Pod"].values() if is_live(pod)}
        taken |= {each.node for each in self._faults if each.began <= now <= each.ended}
        for other in self._objects["Gang"].values():
            status = other["status"]
            if other is not gang and status["phase"] not in ("Succeeded", "Failed"):
                switch = status.get("switch", {}).get("seat")
                seats = (*status["seats"], *status["spares"], *filter(None, [switch]))
                taken |= {*(seat["node"] for seat in seats), *status["earmarks"]}
        return filter(self._is_open, self._objects["Node"].keys() - taken)

    def _is_open(self, name):
        node, report = (
            self._objects["Node"][name],
            self._objects["ConfigMap"].get(DEVICE_INFO + name),
        )
        is_barred = node["spec"].get("taints") or annotation(node, "piton.sh/quarantine")
        if is_barred or not (report and is_ready(node)):
            return False
        lists = json.loads(report["data"]["DeviceInfoCfg"])["DeviceInfo"]["DeviceList"]
        return len(listed_as(("/Ascend910", "/npu"), lists)) == _CHIPS_PER_NODE
