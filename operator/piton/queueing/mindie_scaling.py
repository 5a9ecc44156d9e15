"""MindIE's scaling rule: which of a service's instances may start next."""

from collections import Counter
from collections.abc import Collection
from functools import lru_cache
from itertools import pairwise

from pydantic import ValidationError

from piton.api import names
from piton.api.base import Key, first_problem
from piton.api.gang import Notice, Phase
from piton.api.mindie import ScalingRule
from piton.api.reasons import Reason
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import choose_from, first_few
from piton.workloads.gang_info import GangInfo

ADMITTED = (Phase.WAITING, Phase.STOPPING, Phase.BINDING, Phase.RUNNING)
SEATED = (Phase.BINDING, Phase.RUNNING)
_SERVICE_LABELS = (names.SCALING_RULE, names.JOB_ID)


def held_back(snapshot: Snapshot, gang: GangInfo, ahead: Collection[Phase]) -> Notice | None:
    """Instances in the phases `ahead` have taken their turn, so two never take the same one."""
    labels = gang.group.meta.labels
    if names.SCALING_RULE not in labels:
        return None
    key = Key(gang.job.namespace, labels[names.SCALING_RULE])
    own = labels.get(names.SCALING_GROUP)
    stored = snapshot.cache.scaling_rules.get(key)
    steps = _steps(stored.data.get(names.SCALING_RULE_KEY) if stored else None)
    if isinstance(steps, str):
        return Notice(reason=Reason.INVALID_SCALING_RULE, message=f"Scaling rule {key}: {steps}.")
    if own is None or own not in steps[0]:
        fix = choose_from(own or "", steps[0] or ["none"])
        message = f"Scaling rule {key} has no group {own}. {fix}"
        return Notice(reason=Reason.INVALID_SCALING_RULE, message=message)
    phases, problem = _sibling_phases(snapshot, gang), f"has no room for more of group {own}"
    for step in reversed(steps):
        if short := [name for name, wanted in step.items() if phases[name, Phase.RUNNING] < wanted]:
            if sum(phases[own, phase] for phase in ahead) < step.get(own, 0):
                return None
            needs = (f"{phases[g, Phase.RUNNING]} of {step[g]} of group {g}" for g in short)
            problem = f"first needs others to run: {first_few(needs)}"
            break
    return Notice(reason=Reason.SCALING_RULE, message=f"Scaling rule {key} {problem}.")


@lru_cache(maxsize=64)
def _steps(text: str | None) -> list[dict[str, int]] | str:
    """The instances of each group at each size of the service, largest first, or what is wrong."""
    if text is None:
        return f"there is no such ConfigMap with a key {names.SCALING_RULE_KEY}"
    try:
        rule = ScalingRule.model_validate_json(text)
    except ValidationError as error:
        return first_problem(error, names.SCALING_RULE_KEY)
    steps = [{g.group_name: g for g in step.group_list} for step in rule.elastic_scaling_list]
    for number, (larger, smaller) in enumerate(pairwise(steps), start=1):
        for name, group in smaller.items():
            before = larger.get(name)
            if (
                not before
                or group.group_num > before.group_num
                or group.server_num_per_group > before.server_num_per_group
            ):
                return f"elastic_scaling_list[{number}] has more of {name} than the entry before"
    return [{name: group.group_num for name, group in step.items()} for step in steps]


def _sibling_phases(snapshot: Snapshot, gang: GangInfo) -> Counter[tuple[str, Phase]]:
    """Counts the service's other instances, by scaling group and phase."""
    ours, phases = gang.group.meta, Counter[tuple[str, Phase]]()
    for group in snapshot.cache.groups:
        meta, status = group.meta, snapshot.status_of(group.meta.key)
        same = all(meta.labels.get(key) == ours.labels.get(key) for key in _SERVICE_LABELS)
        if status and same and meta.namespace == ours.namespace and meta.name != ours.name:
            phases[meta.labels.get(names.SCALING_GROUP, ""), status.phase] += 1
    return phases
