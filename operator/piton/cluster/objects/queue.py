"""A Queue, and the rules that its spec and annotations give."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

from piton.api import names, volcano
from piton.api.base import Json, ObjectMeta
from piton.api.codes import Code
from piton.api.paths import Path, annotation, dotted
from piton.api.quantity import UNIT, format_quantity
from piton.api.times import parse_time_limit
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.hardware.vnpu import STATIC_RESOURCES
from piton.cluster.objects.records import meta_of
from piton.cluster.wording import MOST_HINTS, NEAR_KEY, choose_from, nearest, quoted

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
_DURATIONS = (names.DEFAULT_TIME_LIMIT, names.MAX_TIME_LIMIT)
_DEQUEUE_STRATEGIES = ("traverse", "fifo")
DEVICES = (*BY_RESOURCE, names.NPU_CORE, *STATIC_RESOURCES)
_BUILT_IN = ("cpu", "memory", "ephemeral-storage", "pods")
CAPABILITY: Path = ("spec", "capability")
_MEBIBYTE = 2**20 * UNIT
GUARANTEE: Path = ("spec", "guarantee", "resource")
_DESERVED: Path = ("spec", "deserved")
ROOT = "root"
_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_FOR_LEAVES = (names.MAX_ALLOTMENT, names.INSTANCES, names.MAX_INSTANCES, *_DURATIONS)


class QueueProblem(NamedTuple):
    """A setting that is ignored."""

    code: Code
    path: Path
    message: str
    """It names the field, and says what applies instead."""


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
    default_time_limit: float | None = None
    max_time_limit: float | None = None
    """Both are in seconds."""
    namespaces: frozenset[str] | None = None
    """None admits all."""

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
    problems: tuple[QueueProblem, ...]
    keeps_counts: bool
    """False if the CRD prunes the counts (Volcano's newest does): writing them would never end."""

    @classmethod
    def parse(cls, raw: Json) -> Self:
        meta, queue = meta_of(raw), volcano.Queue.model_validate(raw)
        spec = queue.spec.changed(parent="") if queue.spec.parent == ROOT else queue.spec
        if meta.name == ROOT:
            # Volcano fills these with the whole cluster's totals, which no job is owed.
            spec = spec.changed(parent="", deserved={}, guarantee=volcano.Guarantee())
        rules, problems = _read_rules(meta.annotations, spec)
        written = raw.get("status") or {}
        keeps_counts = not written.get("allocated") or any(key in written for key in GROUP_COUNTS)
        return cls(meta, spec, queue.status, rules, tuple(problems), keeps_counts)

    @property
    def name(self) -> str:
        return self.meta.name

    @property
    def state(self) -> str:
        # Only Volcano's controller closes a queue, and it may not be installed.
        return self.status.state or "Open"

    def admits(self, namespace: str) -> bool:
        return self.rules.namespaces is None or namespace in self.rules.namespaces


def idle_in_a_parent(queue: Queue, children: str) -> Iterator[QueueProblem]:
    """The settings that concern a Queue's own jobs, and that its children do not inherit."""
    keys = [key for key in _FOR_LEAVES if key in queue.meta.annotations]
    keys += [] if queue.rules.is_fair else [names.QUEUE_POLICY]
    problem = f"does not reach the child Queues. Set it on {children}."
    for key in keys:
        yield QueueProblem(Code.NO_EFFECT, annotation(key), f"Annotation {key} {problem}")
    if queue.rules.in_strict_order:
        yield _in_spec(Code.NO_EFFECT, "dequeueStrategy", problem)


def queue_problems(annotations: Mapping[str, str], spec: volcano.QueueSpec) -> list[QueueProblem]:
    """What is wrong with a Queue on any cluster."""
    return _read_rules(annotations, spec)[1]


def _read_rules(
    written: Mapping[str, str], spec: volcano.QueueSpec
) -> tuple[Rules, list[QueueProblem]]:
    problems = [*_ignored_settings(written, spec), *_ignored_resources(spec)]

    def report(code: Code, key: str, problem: str) -> None:
        problems.append(QueueProblem(code, annotation(key), f"Annotation {key} {problem}"))

    asked = written.get(names.QUEUE_POLICY, QueuePolicy.FAIR_SHARE)
    policy = next((each for each in QueuePolicy if each == asked), QueuePolicy.FAIR_SHARE)
    if policy != asked:
        found = f"is {quoted(asked)}, which counts as {policy}."
        fix = choose_from(asked, list(QueuePolicy))
        report(Code.INVALID_VALUE, names.QUEUE_POLICY, f"{found} {fix}")
    numbers: dict[str, int] = {}
    for key in (each for each in _NUMBERS if each in written):
        (least, policies), text = _NUMBERS[key], written[key].strip()
        if not re.fullmatch(r"-?[0-9]{1,9}", text) or (least is not None and int(text) < least):
            legal = "a whole number" + ("" if least is None else f" from {least} up")
            found = f"is {quoted(written[key])}, so its default counts."
            report(Code.INVALID_VALUE, key, f"{found} Use {legal}.")
        elif policy not in policies:
            report(Code.NO_EFFECT, key, f"does nothing under policy {policy}.")
        else:
            numbers[key] = int(text)
    instances = numbers.get(names.INSTANCES, int(policy is QueuePolicy.RESERVE))
    most = numbers.get(names.MAX_INSTANCES, instances)
    if names.INSTANCES in numbers and instances > most:
        report(
            Code.CONFLICTING_SETTINGS, names.INSTANCES, f"loses to {names.MAX_INSTANCES}: {most}."
        )
    durations = {
        key: parse_time_limit(written[key].strip()) for key in _DURATIONS if key in written
    }
    for key in (key for key, seconds in durations.items() if not seconds):
        found = f"is {quoted(written[key])}, which counts as unset."
        report(Code.INVALID_VALUE, key, f"{found} Write it like 90m or 48h.")
    listed = {each.strip() for each in written.get(names.NAMESPACES, "").split(",")} - {""}
    if bad := min((each for each in listed if not _NAMESPACE.fullmatch(each)), default=""):
        found = f"has {quoted(bad)}, which is no namespace's name and admits nobody."
        report(Code.INVALID_VALUE, names.NAMESPACES, f"{found} Use whole names, with commas.")
    elif names.NAMESPACES in written and not listed:
        found = "is empty, so the Queue admits nobody."
        report(Code.INVALID_VALUE, names.NAMESPACES, f"{found} Remove it to admit all.")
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
        default_time_limit=durations.get(names.DEFAULT_TIME_LIMIT),
        max_time_limit=durations.get(names.MAX_TIME_LIMIT),
        namespaces=frozenset(listed) if names.NAMESPACES in written else None,
    )
    return rules, problems


def _ignored_settings(
    written: Mapping[str, str], spec: volcano.QueueSpec
) -> Iterator[QueueProblem]:
    known = (names.QUEUE_POLICY, names.NAMESPACES, *_NUMBERS, *_DURATIONS)
    unknown = sorted(key for key in written if key.startswith("piton.sh/") and key not in known)
    for key in unknown[:MOST_HINTS]:
        message = f"Annotation {quoted(key)} does nothing. {choose_from(key, known)}"
        yield QueueProblem(Code.UNKNOWN_KEY, annotation(key), message)
    if spec.weight < 1:
        yield _in_spec(Code.INVALID_VALUE, "weight", f"is {spec.weight}, which counts as 1.")
    if (strategy := spec.dequeue_strategy) not in ("", *_DEQUEUE_STRATEGIES):
        found = f"is {quoted(strategy)}, which counts as traverse."
        fix = choose_from(strategy, _DEQUEUE_STRATEGIES)
        yield _in_spec(Code.INVALID_VALUE, "dequeueStrategy", f"{found} {fix}")
    unsupported = (
        ("affinity", spec.affinity, ". Give the pods a node affinity."),
        ("extendClusters", spec.extend_clusters, "."),
    )
    for field, is_set, advice in unsupported:
        if is_set:
            yield _in_spec(Code.UNSUPPORTED_FIELD, field, f"is not supported{advice}")


def _in_spec(code: Code, field: str, problem: str) -> QueueProblem:
    return QueueProblem(code, ("spec", field), f"spec.{field} {problem}")


def _ignored_resources(spec: volcano.QueueSpec) -> Iterator[QueueProblem]:
    promises = (GUARANTEE, spec.guarantee.resource), (_DESERVED, spec.deserved)
    for field, amounts in ((CAPABILITY, spec.capability), *promises):
        for name, amount in sorted(amounts.items())[:MOST_HINTS]:
            path, found = (*field, name), f"{dotted(field)} has {quoted(name)}"
            if fix := _misspelling(name):
                message = f"{found}, which Piton gives to no pod, so it does nothing. {fix}"
                yield QueueProblem(Code.UNKNOWN_RESOURCE, path, message)
            elif field == CAPABILITY and name == "memory" and 0 < amount < _MEBIBYTE:
                message = f"{found} at under 1 MiB, as a bare number is bytes. Add a unit, like Gi."
                yield QueueProblem(Code.INVALID_VALUE, path, message)
            elif field != CAPABILITY and amount and name not in DEVICES:
                verb = "guaranteed" if field == GUARANTEE else "deserved"
                message = f"{found}, which does nothing: only chips can be {verb}."
                yield QueueProblem(Code.NO_EFFECT, path, message)
            elif field != CAPABILITY and amount > (cap := spec.capability.get(name, amount)):
                message = f"{found} above spec.capability, so it counts as {format_quantity(cap)}."
                yield QueueProblem(Code.CONFLICTING_SETTINGS, path, message)


def _misspelling(resource: str) -> str:
    """The fix for a resource's name. Empty if it is right, or may be another vendor's."""
    if resource in (*DEVICES, *_BUILT_IN) or resource.startswith("hugepages-"):
        return ""
    domain, _, name = resource.lower().rpartition("/")
    is_chip = "ascend" in name or (name.startswith("npu") and domain in ("", "huawei.com"))
    if is_chip or (domain and nearest(resource, BY_RESOURCE, NEAR_KEY)):
        return choose_from(names.VENDOR_PREFIX + name, (*BY_RESOURCE, names.NPU_CORE))
    # Kubernetes gives every other resource a domain.
    return "" if domain else choose_from(name, _BUILT_IN)
