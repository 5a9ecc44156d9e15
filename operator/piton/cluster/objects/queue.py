"""A Queue, and the rules that its spec and annotations give."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from piton.api import names, volcano
from piton.api.base import Json, ObjectMeta
from piton.cluster.objects.records import meta_of
from piton.cluster.wording import MOST_HINTS, choose_from, quoted

_DEFAULT_TIER = 10
# A `spec.weight` of 1 is this much in the annotation's units.
_WEIGHT_SCALE = 100
GROUP_COUNTS = ("pending", "inqueue", "running", "unknown", "completed")


class QueuePolicy(StrEnum):
    """Within a tier, queues are served in this order."""

    RESERVE = "RESERVE"
    FIXED_SHARE = "FIXED_SHARE"
    FAIR_SHARE = "FAIR_SHARE"


# Each numeric annotation's least value, and the policies under which it acts.
_NUMBERS: dict[str, tuple[int | None, tuple[QueuePolicy, ...]]] = {
    names.QUEUE_PRIORITY: (None, tuple(QueuePolicy)),
    names.MAX_PROCESSES: (0, tuple(QueuePolicy)),
    names.SHARE_WEIGHT: (1, (QueuePolicy.FAIR_SHARE,)),
    names.BORROWING_LIMIT: (0, (QueuePolicy.FAIR_SHARE,)),
    names.MAX_ALLOTMENT: (0, (QueuePolicy.RESERVE, QueuePolicy.FIXED_SHARE)),
    names.INSTANCES: (0, (QueuePolicy.RESERVE,)),
    names.MAX_INSTANCES: (0, (QueuePolicy.RESERVE,)),
}
_DEQUEUE_STRATEGIES = ("traverse", "fifo")


@dataclass(frozen=True)
class Rules:
    policy: QueuePolicy = QueuePolicy.FAIR_SHARE
    tier: int = _DEFAULT_TIER
    """Lower is served first."""
    weight: int = _WEIGHT_SCALE
    reclaimable: bool = True
    in_strict_order: bool = False
    instances: int = 0
    max_instances: int | None = None
    max_processes: int | None = None
    max_allotment: int | None = None
    borrowing_limit: int | None = None

    @property
    def is_fair(self) -> bool:
        return self.policy is QueuePolicy.FAIR_SHARE

    @property
    def serving_order(self) -> tuple[int, int]:
        """The sort key for serving queues: by tier, then by policy."""
        return self.tier, list(QueuePolicy).index(self.policy)


@dataclass(frozen=True)
class Queue:
    meta: ObjectMeta
    spec: volcano.QueueSpec
    status: volcano.QueueStatus
    rules: Rules
    problems: tuple[str, ...]
    """A message for each setting that is ignored, which says what applies instead."""
    keeps_counts: bool
    """False if the CRD prunes the counts (Volcano's newest does): writing them would never end."""

    @classmethod
    def parse(cls, raw: Json) -> Self:
        meta, queue = meta_of(raw), volcano.Queue.model_validate(raw)
        rules, problems = _read_rules(meta.annotations, queue.spec)
        written = raw.get("status") or {}
        keeps_counts = not written.get("allocated") or any(key in written for key in GROUP_COUNTS)
        return cls(meta, queue.spec, queue.status, rules, tuple(problems), keeps_counts)

    @property
    def name(self) -> str:
        return self.meta.name

    @property
    def state(self) -> str:
        # Only Volcano's controller closes a queue, and it may not be installed.
        return self.status.state or "Open"


def _read_rules(written: Mapping[str, str], spec: volcano.QueueSpec) -> tuple[Rules, list[str]]:
    problems = list(_ignored_settings(written, spec))
    asked = written.get(names.QUEUE_POLICY, QueuePolicy.FAIR_SHARE)
    policy = next((each for each in QueuePolicy if each == asked), QueuePolicy.FAIR_SHARE)
    if policy != asked:
        found = f"Annotation {names.QUEUE_POLICY} is {quoted(asked)}, which counts as {policy}."
        problems.append(f"{found} {choose_from(asked, list(QueuePolicy))}")
    numbers: dict[str, int] = {}
    for key in (each for each in _NUMBERS if each in written):
        (least, policies), text = _NUMBERS[key], written[key].strip()
        if not re.fullmatch(r"-?[0-9]{1,9}", text) or (least is not None and int(text) < least):
            legal = "a whole number" + ("" if least is None else f" from {least} up")
            problems.append(
                f"Annotation {key} is {quoted(written[key])}, so its default counts. Use {legal}."
            )
        elif policy not in policies:
            problems.append(f"Annotation {key} does nothing under policy {policy}.")
        else:
            numbers[key] = int(text)
    instances = numbers.get(names.INSTANCES, int(policy is QueuePolicy.RESERVE))
    most = numbers.get(names.MAX_INSTANCES, instances)
    if names.INSTANCES in numbers and instances > most:
        problems.append(f"Annotation {names.INSTANCES} loses to {names.MAX_INSTANCES}: {most}.")
    rules = Rules(
        policy=policy,
        tier=numbers.get(names.QUEUE_PRIORITY, _DEFAULT_TIER - spec.priority),
        weight=numbers.get(names.SHARE_WEIGHT, _WEIGHT_SCALE * max(spec.weight, 1)),
        reclaimable=spec.reclaimable,
        in_strict_order=spec.dequeue_strategy == "fifo",
        instances=min(instances, most),
        max_instances=numbers.get(names.MAX_INSTANCES),
        max_processes=numbers.get(names.MAX_PROCESSES),
        max_allotment=numbers.get(names.MAX_ALLOTMENT),
        borrowing_limit=numbers.get(names.BORROWING_LIMIT),
    )
    return rules, problems


def _ignored_settings(written: Mapping[str, str], spec: volcano.QueueSpec) -> Iterator[str]:
    known = (names.QUEUE_POLICY, *_NUMBERS)
    unknown = sorted(key for key in written if key.startswith("piton.sh/") and key not in known)
    for key in unknown[:MOST_HINTS]:
        yield f"Annotation {quoted(key)} does nothing. {choose_from(key, known)}"
    if spec.weight < 1:
        yield f"spec.weight is {spec.weight}, which counts as 1."
    if (strategy := spec.dequeue_strategy) not in ("", *_DEQUEUE_STRATEGIES):
        found = f"spec.dequeueStrategy is {quoted(strategy)}, which counts as traverse."
        yield f"{found} {choose_from(strategy, _DEQUEUE_STRATEGIES)}"
    if spec.deserved:
        yield "spec.deserved is not supported. Use spec.weight or spec.guarantee."
    if spec.parent not in ("", "root"):
        yield "spec.parent is not supported: queues are not nested, and each has its own limits."
    if spec.affinity:
        yield "spec.affinity is not supported. Give the pods a node affinity."
    if spec.extend_clusters:
        yield "spec.extendClusters is not supported."
