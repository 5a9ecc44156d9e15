"""An elastic gang as it would be at another size, with placeholders for pods that do not exist."""

from dataclasses import replace
from functools import cached_property

from piton.api import names
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.workloads.ascendjob import model_pods
from piton.workloads.ascendjob.acceptance import is_of_revision, usable_job
from piton.workloads.ascendjob.resolved_job import ResolvedJob
from piton.workloads.gang_info import GangInfo


class PlaceholderPods:
    def __init__(self, snapshot: Snapshot, gang: GangInfo) -> None:
        self._snapshot, self._gang = snapshot, gang
        self._real: dict[str, list[Pod]] = {}
        for pod in gang.current:
            self._real.setdefault(pod.role, []).append(pod)

    def at_size(self, size: int) -> GangInfo | None:
        """Return None if no pods could be made for the job as it is now."""
        if not self._resolved:
            return None
        sized, pods = self._gang.changed(size=size), dict[str, Pod]()
        for role in sized.terms.roles:
            real = self._real.get(role.name, [])
            for index in range(role.replicas):
                if not (like := self._model_for(role.name)):
                    return None
                pod = self._placeholder(like, role.name, index)
                if index < len(real) and is_of_revision(real[index], self._gang):
                    pod = real[index]
                elif index < len(real):
                    pod = replace(real[index], requirements=pod.requirements)
                marks = {names.RANK_INDEX: str(len(pods)), names.SIZE: str(size)}
                pods[pod.uid] = pod.annotated(marks)
        return replace(sized, pods=pods)

    def _model_for(self, role: str) -> Pod | None:
        """A real pod says more than a template, as it has been through admission."""
        if (real := self._real.get(role)) and is_of_revision(real[-1], self._gang):
            return real[-1]
        return self._from_templates.get(role)

    def _placeholder(self, like: Pod, role: str, index: int) -> Pod:
        # An ephemeral volume's claim is made with its pod, so a placeholder has none.
        mounts = tuple(each for each in like.requirements.mounts if not each.ephemeral)
        labels = like.meta.labels | {names.REPLICA_INDEX: str(index)}
        name = f"{self._gang.job.name}-{role}-{index}"
        meta = like.meta.changed(name=name, uid=f"placeholder-{name}", labels=labels)
        requirements = like.requirements._replace(mounts=mounts)
        return replace(like, meta=meta, node="", requirements=requirements)

    @cached_property
    def _resolved(self) -> ResolvedJob | None:
        return usable_job(self._snapshot.cache, self._gang)

    @cached_property
    def _from_templates(self) -> dict[str, Pod]:
        return model_pods.from_templates(self._resolved, self._gang) if self._resolved else {}
