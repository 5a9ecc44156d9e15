"""Edits to a waiting AscendJob that would let it start now. Each is tried on paper first."""

import functools
import json
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from piton.api import names
from piton.api.base import Json
from piton.api.gang import GangStatus
from piton.api.quantity import UNIT, format_quantity, parse_quantity
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.records import Job
from piton.cluster.wording import count, nearest
from piton.diagnostics.explain.change import Act, Change, Step
from piton.diagnostics.explain.job_simulator import JobSimulator, is_seated
from piton.workloads.ascendjob.acceptance import accept
from piton.workloads.ascendjob.resolved_job import ResolvedJob
from piton.workloads.errors import InvalidJobError

_WORKER = "Worker"
_VALUES_TRIED = 3
_STEPS = {"cpu": UNIT, "memory": 1024**3 * UNIT}


class Edit(NamedTuple):
    text: str
    job: Json


def edits_that_start(
    cache: ClusterCache, simulator: JobSimulator, job: Job, pods_that_fit: int
) -> list[Change]:
    return list(
        map(
            functools.partial(_change, job), _edits(cache, simulator, job, is_seated, pods_that_fit)
        )
    )


def edits_that_get_in_line(cache: ClusterCache, simulator: JobSimulator, job: Job) -> list[Change]:
    """For a job that could never start as it is, on a cluster that has no room for it today."""

    def is_in_line(status: GangStatus | None) -> bool:
        return is_seated(status) or bool(status and status.waiting_since and not status.unplaceable)

    return [
        _change(job, each, then_waits=True) for each in _edits(cache, simulator, job, is_in_line, 0)
    ]


def _change(job: Job, edit: Edit, *, then_waits: bool = False) -> Change:
    step = Step(action=Act.EDIT_JOB, target=str(job.meta.key), message=edit.text)
    return Change(steps=(step,), then_waits=then_waits)


def _edits(
    cache: ClusterCache,
    simulator: JobSimulator,
    job: Job,
    is_enough: Callable[[GangStatus | None], bool],
    fit: int,
) -> list[Edit]:
    try:
        resolved = accept(cache, job).resolved
    except InvalidJobError:
        return []

    def starts(edit: Edit) -> bool:
        with simulator.trying(edit.job) as tried:
            return is_enough(tried.gang.status if tried.gang else None)

    found = [
        next(filter(starts, _other_queue(cache, job, resolved)), None),
        next(filter(starts, _other_labels(cache, job)), None),
        *(_mildest(_less_of(job, resource), starts) for resource in _STEPS),
        _mildest(_fewer_workers(job, resolved, fit), starts),
    ]
    return [edit for edit in found if edit]


class _Dial(NamedTuple):
    """Edits from the most drastic to the mildest."""

    settings: range
    edit: Callable[[int], Edit]
    guess: int = -1
    """A try of a large job is slow, so this one and the next come before the search."""


def _mildest(dial: _Dial, starts: Callable[[Edit], bool]) -> Edit | None:
    settings, edit, guess = dial
    does = functools.cache(lambda setting: starts(edit(setting)))
    if not settings or not does(settings[0]):
        return None
    if guess in settings and does(guess) and not does(guess + settings.step):
        return edit(guess)
    return edit(settings[bisect_left(settings, True, key=lambda each: not does(each)) - 1])


def _copy(job: Job) -> Json:
    meta = job.meta.model_dump(
        mode="json",
        by_alias=True,
        include={"name", "namespace", "labels", "annotations", "creation_timestamp"},
    )
    # Not deepcopy, under which roles that came from one YAML anchor would stay one.
    return {"metadata": meta, "spec": json.loads(json.dumps(job.spec))}


def _pod_specs(raw: Json) -> list[Json]:
    roles = raw["spec"]["replicaSpecs"].values()
    return [role["template"]["spec"] for role in roles if role.get("replicas") != 0]


def _fewer_workers(job: Job, resolved: ResolvedJob, pods_that_fit: int) -> _Dial:
    workers = next((role.replicas for role in resolved.roles if role.name == _WORKER), 0)
    others, step = resolved.replicas - workers, resolved.step

    def edit(fewer: int) -> Edit:
        raw, pods = _copy(job), others + fewer
        raw["spec"]["replicaSpecs"][_WORKER]["replicas"] = fewer
        policy = (raw["spec"].get("runPolicy") or {}).get("schedulingPolicy") or {}
        text = f"Lower spec.replicaSpecs.{_WORKER}.replicas from {workers} to {fewer}"
        if (policy.get("minAvailable") or 0) > pods:
            policy["minAvailable"] = pods
            text += f", and minAvailable to {pods}"
        return Edit(f"{text}. That leaves {count(pods, 'pod')}.", raw)

    # A job needs a pod with chips.
    leader_has_chips = any(role.chips for role in resolved.roles if role.name != _WORKER)
    least = workers % step or (0 if leader_has_chips and step == 1 else step)
    return _Dial(range(least, workers, step), edit, pods_that_fit - others)


def _amounts(raw: Json, resource: str) -> Iterator[tuple[Json, int]]:
    """Where the main containers ask for it, and how much."""
    containers = (each for spec in _pod_specs(raw) for each in spec["containers"])
    for main in (each for each in containers if each["name"] == names.MAIN_CONTAINER):
        written = main.get("resources") or {}
        asked = (written.get(field) or {} for field in ("requests", "limits"))
        with suppress(StopIteration, ValueError):
            place = next(each for each in asked if resource in each)
            yield place, parse_quantity(str(place[resource]))


def _less_of(job: Job, resource: str) -> _Dial:
    most, step = max((n for _, n in _amounts(_copy(job), resource)), default=0), _STEPS[resource]

    def edit(amount: int) -> Edit:
        raw = _copy(job)
        for place, asked in _amounts(raw, resource):
            place[resource] = format_quantity(min(asked, amount))
        old, new = map(format_quantity, (most, amount))
        return Edit(f"Lower the {resource} that a pod asks for from {old} to {new}.", raw)

    return _Dial(range(step, most, step), edit)


def _other_labels(cache: ClusterCache, job: Job) -> Iterator[Edit]:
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
            yield Edit(f"{change} the pods' nodeSelector.", raw)


def _other_queue(cache: ClusterCache, job: Job, resolved: ResolvedJob) -> Iterator[Edit]:
    """Only in place of one that does not exist: the others are other teams'."""
    named = resolved.spec.run_policy.scheduling_policy.queue
    if named and not cache.queues.named(named):
        known = [queue.name for queue in cache.queues]
        raw, meant = _copy(job), nearest(named, known) or names.DEFAULT_QUEUE
        raw["spec"]["runPolicy"]["schedulingPolicy"]["queue"] = meant
        yield Edit(f"Change spec.runPolicy.schedulingPolicy.queue to {meant}.", raw)
