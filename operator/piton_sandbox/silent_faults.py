"""What a node that is bad, and does not say so, does to its pods and to their peers."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from piton_sandbox.machine import Machine
from piton_sandbox.pod import LOG_SECONDS, Pod, Stage

GROUP_NAME = "scheduling.k8s.io/group-name"
ATTEMPT = "piton.sh/attempt"
PACES: dict[str | None, float] = {"hang": 0, "slow": 1 / 3}

Key = tuple[str, str, str]


@dataclass
class _Collective:
    members: set[Pod] = field(default_factory=set)
    # The members that the others wait for. One that has ended counts until a new member joins.
    hung: set[Pod] = field(default_factory=set)


class SilentFaults:
    """Sets each running pod's pace and its rate of printing. `wake` is told when an end moves."""

    def __init__(self, machines: Mapping[str, Machine], wake: Callable[[Pod], None]) -> None:
        self._machines = machines
        self._wake = wake
        self._keys: dict[Pod, Key] = {}
        self._collectives: dict[Key, _Collective] = {}

    def apply_to_node(self, machine: Machine) -> None:
        for pod in machine.pods.values():
            if machine.silent_fault == "crash" and pod.run and pod.stage is Stage.RUNNING:
                pod.run.crashes_at = time.monotonic()
            self.apply(pod)

    def apply(self, pod: Pod) -> None:
        """Call it when the pod changes, starts or goes."""
        self._leave_if_moved(pod)
        affected = {pod}
        if key := _key(pod):
            collective = self._collectives.setdefault(key, _Collective())
            was_stuck = bool(collective.hung)
            if pod not in collective.members:
                self._keys[pod] = key
                collective.members.add(pod)
                collective.hung = {each for each in collective.hung if not _is_over(each)}
            machine = self._machines.get(pod.spec["nodeName"])
            if not machine or machine.silent_fault != "hang":
                collective.hung.discard(pod)
            elif not _is_over(pod):
                collective.hung.add(pod)
            if was_stuck != bool(collective.hung):
                affected = collective.members
        for each in affected:
            self._set_pace(each)

    def _leave_if_moved(self, pod: Pod) -> None:
        if (key := self._keys.get(pod)) and key != _key(pod):
            del self._keys[pod]
            self._collectives[key].members.remove(pod)
            if not self._collectives[key].members:
                del self._collectives[key]

    def _set_pace(self, pod: Pod) -> None:
        run = pod.run
        if run is None or pod.stage is not Stage.RUNNING or pod.gone:
            return
        machine = self._machines.get(pod.spec["nodeName"])
        fault = machine.silent_fault if machine else None
        pace = PACES.get(fault, 1) if machine and machine.alive else 0
        if pod.process:
            # Real peers wait by themselves.
            pod.process.pace = pace
        else:
            if pod in self._keys and self._collectives[self._keys[pod]].hung:
                pace = 0
            run.logs[pod.main_container].print_steps(pod.number(LOG_SECONDS, 0) if pace else 0)
        run.set_pace(pace, time.monotonic())
        if fault == "crash":
            run.crash_early()
        else:
            run.crashes_at = math.inf
        if pod.next_stage_at != run.ends_at:
            pod.next_stage_at = run.ends_at
            self._wake(pod)


def _key(pod: Pod) -> Key | None:
    group = pod.annotations.get(GROUP_NAME)
    return (pod.key[0], group, pod.annotations.get(ATTEMPT, "")) if group and not pod.gone else None


def _is_over(pod: Pod) -> bool:
    return pod.gone or pod.stage in (Stage.ONLY_SIDECARS, Stage.ENDED)
