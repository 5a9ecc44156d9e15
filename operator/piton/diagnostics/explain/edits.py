"""Finds edits to a waiting AscendJob that would let it start, by simulating each one."""

import functools
import json
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple

from piton.api import names
from piton.api.base import Json
from piton.api.quantity import UNIT, format_quantity, parse_quantity
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.records import Job
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count, nearest
from piton.diagnostics.explain.change import Act, Change, Step, describe_raise
from piton.diagnostics.explain.job_simulator import JobSimulator, is_seated
from piton.diagnostics.visible_cluster import Subject
from piton.preemption.starvation import could_ever_fit
from piton.workloads.ascendjob.acceptance import accept
from piton.workloads.ascendjob.resolved_job import ResolvedJob
from piton.workloads.errors import InvalidJobError
from piton.workloads.lookup import gang_of

_WORKER = "Worker"
_VALUES_TRIED = 3
_INCREMENTS = {"cpu": UNIT, "memory": 1024**3 * UNIT}


class _Edit(NamedTuple):
    text: str
    job: Json


def edits_that_start(
    simulator: JobSimulator, job: Job, pods_that_fit: int = 0, *, then_waits: bool = False
) -> list[Change]:
    """With `then_waits`, it is enough that the edited job could start once there is room."""
    cache = simulator.visible.cache
    try:
        resolved = accept(cache, job).resolved
    except InvalidJobError:
        return []

    def could_fit(tried: Subject) -> bool:
        # The operator does not ask this for a job without chips, which claims no share anyway.
        now = simulator.visible.now
        gang = gang_of(cache, tried.gang.meta.key, now) if tried.gang else None
        return bool(gang and (gang.terms.resource or could_ever_fit(Snapshot(cache, now), gang)))

    def helps(edit: _Edit) -> bool:
        with simulator.trying(edit.job) as tried:
            waits_for_room = bool(tried.status.waiting_since and not tried.status.unplaceable)
            return is_seated(tried.status) or (then_waits and waits_for_room and could_fit(tried))

    edits = [
        next(filter(helps, _other_queue(cache, job, resolved)), None),
        next(filter(helps, _other_labels(cache, job)), None),
        *(_mildest(_less_of(job, resource), helps) for resource in _INCREMENTS),
        _mildest(_fewer_workers(job, resolved, pods_that_fit), helps),
    ]
    target = str(job.meta.key)
    steps = (Step(action=Act.EDIT_JOB, target=target, message=edit.text) for edit in edits if edit)
    return [Change(steps=(step,), then_waits=then_waits) for step in steps]


def raised_capability(simulator: JobSimulator, job: Job) -> list[Change]:
    """For a job that is not admitted, and so has no pods to try, as it exceeds its Queue's cap."""
    cache = simulator.visible.cache
    group = cache.groups.get(job.group)
    if not group:
        return []
    in_shares = bool(group.terms and group.terms.shares_chips)
    asked, steps = group.least_resources(in_shares=in_shares), list[Step]()
    with ExitStack() as undo:
        for queue in cache.queues.chain(group.queue):
            caps = queue.spec.capability
            raised = {name: asked[name] for name, cap in caps.items() if asked.get(name, 0) > cap}
            steps += (
                Step(action=Act.RAISE_CAP, target=name, message=describe_raise(queue, name, amount))
                for name, amount in raised.items()
            )
            roomier = replace(queue, spec=queue.spec.changed(capability=caps | raised))
            undo.enter_context(cache.queues.supposing(roomier))
        if not steps:
            return []
        status = undo.enter_context(simulator.trying(_copy(job))).status
    if is_seated(status) or (status.waiting_since and not status.unplaceable):
        return [Change(steps=tuple(steps), then_waits=not is_seated(status))]
    return []


class _EditRange(NamedTuple):
    """The edits of one number in the job, from the most drastic value to the mildest."""

    values: range
    edit: Callable[[int], _Edit]
    guess: int = -1
    """Simulating a large job is slow, so this value and the next are tried before the search."""


def _mildest(edits: _EditRange, helps: Callable[[_Edit], bool]) -> _Edit | None:
    values, edit, guess = edits
    works = functools.cache(lambda value: helps(edit(value)))
    if not values or not works(values[0]):
        return None
    if guess in values and works(guess) and not works(guess + values.step):
        return edit(guess)
    return edit(values[bisect_left(values, True, key=lambda value: not works(value)) - 1])


def _copy(job: Job) -> Json:
    meta = job.meta.model_dump(
        mode="json",
        by_alias=True,
        include={"name", "namespace", "labels", "annotations", "creation_timestamp"},
    )
    # With deepcopy, roles that came from one YAML anchor would still share one dict.
    return {"metadata": meta, "spec": json.loads(json.dumps(job.spec))}


def _pod_specs(raw: Json) -> list[Json]:
    roles = raw["spec"]["replicaSpecs"].values()
    return [role["template"]["spec"] for role in roles if role.get("replicas") != 0]


def _fewer_workers(job: Job, resolved: ResolvedJob, pods_that_fit: int) -> _EditRange:
    workers = next((role.replicas for role in resolved.roles if role.name == _WORKER), 0)
    others, step = resolved.replicas - workers, resolved.step

    def edit(fewer: int) -> _Edit:
        raw, pods = _copy(job), others + fewer
        raw["spec"]["replicaSpecs"][_WORKER]["replicas"] = fewer
        policy = (raw["spec"].get("runPolicy") or {}).get("schedulingPolicy") or {}
        text = f"Lower spec.replicaSpecs.{_WORKER}.replicas from {workers} to {fewer}"
        if (policy.get("minAvailable") or 0) > pods:
            policy["minAvailable"] = pods
            text += f", and minAvailable to {pods}"
        return _Edit(f"{text}. That leaves {count(pods, 'pod')}.", raw)

    # A job needs a pod with chips.
    leader_has_chips = any(role.chips for role in resolved.roles if role.name != _WORKER)
    least = workers % step or (0 if leader_has_chips and step == 1 else step)
    return _EditRange(range(least, workers, step), edit, pods_that_fit - others)


def _amounts(raw: Json, resource: str) -> Iterator[tuple[Json, int]]:
    """Yield each main container's requests or limits that name `resource`, with the amount."""
    containers = (each for spec in _pod_specs(raw) for each in spec["containers"])
    for main in (each for each in containers if each["name"] == names.MAIN_CONTAINER):
        written = main.get("resources") or {}
        asked = (written.get(field) or {} for field in ("requests", "limits"))
        with suppress(StopIteration, ValueError):
            place = next(each for each in asked if resource in each)
            yield place, parse_quantity(str(place[resource]))


def _less_of(job: Job, resource: str) -> _EditRange:
    most = max((amount for _, amount in _amounts(_copy(job), resource)), default=0)
    step = _INCREMENTS[resource]

    def edit(amount: int) -> _Edit:
        raw = _copy(job)
        for place, asked in _amounts(raw, resource):
            place[resource] = format_quantity(min(asked, amount))
        old, new = map(format_quantity, (most, amount))
        return _Edit(f"Lower the {resource} that a pod asks for from {old} to {new}.", raw)

    return _EditRange(range(step, most, step), edit)


def _other_labels(cache: ClusterCache, job: Job) -> Iterator[_Edit]:
    selectors = (spec.get("nodeSelector") or {} for spec in _pod_specs(_copy(job)))
    nodes = [node for node in cache.our_nodes() if node.has_npus]
    for key, value in sorted({pair for each in selectors for pair in each.items()}):
        values = Counter(n.labels[key] for n in nodes if n.labels.get(key, value) != value)
        for other in (*(each for each, _ in values.most_common(_VALUES_TRIED)), None):
            raw = _copy(job)
            for selector in (spec.get("nodeSelector") or {} for spec in _pod_specs(raw)):
                if selector.get(key) == value:
                    del selector[key]
                    selector.update({key: other} if other else {})
            change = f"Change {key} to {other} in" if other else f"Remove {key} from"
            yield _Edit(f"{change} the pods' nodeSelector.", raw)


def _other_queue(cache: ClusterCache, job: Job, resolved: ResolvedJob) -> Iterator[_Edit]:
    """Replace only a Queue that does not exist, because the other Queues are other teams'."""
    named = resolved.spec.run_policy.scheduling_policy.queue
    if named and not cache.queues.named(named):
        known = [queue.name for queue in cache.queues]
        raw, meant = _copy(job), nearest(named, known) or names.DEFAULT_QUEUE
        raw["spec"]["runPolicy"]["schedulingPolicy"]["queue"] = meant
        yield _Edit(f"Change spec.runPolicy.schedulingPolicy.queue to {meant}.", raw)
