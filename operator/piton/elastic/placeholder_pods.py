"""An elastic gang as it would be at another size, with stand-ins for pods that do not exist."""

from dataclasses import replace
from functools import cached_property

from piton.api import names
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.workloads.ascendjob import manifests
from piton.workloads.ascendjob.acceptance import is_of_revision, usable_job
from piton.workloads.ascendjob.environment import Addresses
from piton.workloads.ascendjob.resolved_job import ResolvedJob
from piton.workloads.gang_info import GangInfo


class PlaceholderPods:
    def __init__(self, snapshot: Snapshot, gang: GangInfo) -> None:
        self._snapshot, self._gang = snapshot, gang
        self._real: dict[str, list[Pod]] = {}
        for pod in gang.current:
            self._real.setdefault(pod.role, []).append(pod)

    def at_size(self, size: int) -> GangInfo | None:
        """None if the job is in no state to have pods made."""
        if not self._resolved:
            return None
        sized, pods = self._gang.changed(size=size), dict[str, Pod]()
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
                pod = self._placeholder(like, role.name, index)
                if index < len(real):
                    own = real[index]
                    pod = (
                        own
                        if self._is_current(own)
                        else replace(own, requirements=pod.requirements)
                    )
                marks = {names.RANK_INDEX: str(len(pods)), names.SIZE: str(size)}
                pods[pod.uid] = pod.annotated(marks)
        return replace(sized, pods=pods)

    def _placeholder(self, like: Pod, role: str, index: int) -> Pod:
        # An ephemeral volume's claim comes with its pod.
        mounts = tuple(each for each in like.requirements.mounts if not each.ephemeral)
        labels = like.meta.labels | {names.REPLICA_INDEX: str(index)}
        name = f"{self._gang.job.name}-{role}-{index}"
        meta = like.meta.changed(name=name, uid=f"stand-in-{name}", labels=labels)
        return replace(
            like, meta=meta, node="", requirements=like.requirements._replace(mounts=mounts)
        )

    def _is_current(self, pod: Pod) -> bool:
        return is_of_revision(pod, self._gang)

    @cached_property
    def _resolved(self) -> ResolvedJob | None:
        return usable_job(self._snapshot.cache, self._gang)

    @cached_property
    def _from_templates(self) -> dict[str, Pod]:
        if not (resolved := self._resolved):
            return {}
        gang = self._gang
        firsts = (slot for slot in resolved.slots() if not slot.replica)
        made = (
            manifests.pod(resolved, slot, gang.status.attempt, gang.asked, Addresses("", ""))
            for slot in firsts
        )
        return {pod.role: pod for pod in (Pod.parse(raw, self._snapshot.now) for raw in made)}
