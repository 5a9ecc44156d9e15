"""An elastic gang as it would be at another size, with stand-ins for pods that do not exist."""

from dataclasses import replace
from functools import cached_property

from piton.api import names
from piton.model.ledger import Ledger
from piton.model.pod import Pod
from piton.model.roster import Roster
from piton.policy.jobs import manifests
from piton.policy.jobs.acceptance import accept
from piton.policy.jobs.environment import Addresses
from piton.policy.jobs.invalid import InvalidJobError


class StandIns:
    def __init__(self, ledger: Ledger, roster: Roster) -> None:
        self._ledger, self._roster = ledger, roster
        self._real: dict[str, list[Pod]] = {}
        for pod in roster.current:
            self._real.setdefault(pod.role, []).append(pod)

    def at_size(self, size: int) -> Roster | None:
        """None if a role has neither a pod nor a valid template to go by."""
        sized, pods = self._roster.changed(size=size), dict[str, Pod]()
        for role in sized.terms.roles:
            real = self._real.get(role.name, [])
            for index in range(role.replicas):
                like = real[-1] if real else self._from_templates.get(role.name)
                if not like:
                    return None
                pod = real[index] if index < len(real) else self._stand_in(like, role.name, index)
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

    @cached_property
    def _from_templates(self) -> dict[str, Pod]:
        view, roster = self._ledger.view, self._roster
        try:
            blueprint = accept(view, job).blueprint if (job := view.jobs.get(roster.job)) else None
        except InvalidJobError:
            return {}
        if not blueprint:
            return {}
        firsts = (slot for slot in blueprint.slots() if not slot.replica)
        made = (
            manifests.pod(blueprint, slot, roster.status.attempt, roster.asked, Addresses("", ""))
            for slot in firsts
        )
        return {pod.role: pod for pod in (Pod.parse(raw, self._ledger.now) for raw in made)}
