"""An elastic gang as it would be at another size, with stand-ins for pods that do not exist."""

from dataclasses import replace
from functools import cached_property

from piton.api import names
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Ledger
from piton.workloads.ascendjob import manifests
from piton.workloads.ascendjob.acceptance import is_of_revision, usable_blueprint
from piton.workloads.ascendjob.environment import Addresses
from piton.workloads.ascendjob.resolved_job import Blueprint
from piton.workloads.gang_info import Roster


class StandIns:
    def __init__(self, ledger: Ledger, roster: Roster) -> None:
        self._ledger, self._roster = ledger, roster
        self._real: dict[str, list[Pod]] = {}
        for pod in roster.current:
            self._real.setdefault(pod.role, []).append(pod)

    def at_size(self, size: int) -> Roster | None:
        """None if the job is in no state to have pods made."""
        if not self._blueprint:
            return None
        sized, pods = self._roster.changed(size=size), dict[str, Pod]()
        for role in sized.terms.roles:
            real = self._real.get(role.name, [])
            for index in range(role.replicas):
                # A real pod has been through admission, so it says more, unless it is outdated.
                like = (
                    real[-1]
                    if real and self._is_current(real[-1])
                    else self._from_templates.get(role.name)
                )
                if not like:
                    return None
                pod = self._stand_in(like, role.name, index)
                if index < len(real):
                    own = real[index]
                    pod = own if self._is_current(own) else replace(own, demand=pod.demand)
                marks = {names.RANK_INDEX: str(len(pods)), names.SIZE: str(size)}
                pods[pod.uid] = pod.annotated(marks)
        return replace(sized, pods=pods)

    def _stand_in(self, like: Pod, role: str, index: int) -> Pod:
        # An ephemeral volume's claim comes with its pod.
        mounts = tuple(each for each in like.demand.mounts if not each.ephemeral)
        labels = like.meta.labels | {names.REPLICA_INDEX: str(index)}
        name = f"{self._roster.job.name}-{role}-{index}"
        meta = like.meta.model_copy(
            update={"name": name, "uid": f"stand-in-{name}", "labels": labels}
        )
        return replace(like, meta=meta, node="", demand=like.demand._replace(mounts=mounts))

    def _is_current(self, pod: Pod) -> bool:
        return is_of_revision(pod, self._roster)

    @cached_property
    def _blueprint(self) -> Blueprint | None:
        return usable_blueprint(self._ledger.view, self._roster)

    @cached_property
    def _from_templates(self) -> dict[str, Pod]:
        if not (blueprint := self._blueprint):
            return {}
        roster = self._roster
        firsts = (slot for slot in blueprint.slots() if not slot.replica)
        made = (
            manifests.pod(blueprint, slot, roster.status.attempt, roster.asked, Addresses("", ""))
            for slot in firsts
        )
        return {pod.role: pod for pod in (Pod.parse(raw, self._ledger.now) for raw in made)}
