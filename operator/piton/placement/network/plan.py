"""Runs a job's network policy, and seats its pods exactly where that says."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from piton.api import names
from piton.api.network import Layout, Policy
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.fit import usable_chips
from piton.placement.greedy import GreedyTrial, NodePreferences
from piton.placement.network import levels, super_pods, switches
from piton.placement.network.request import Request
from piton.workloads.gang_info import GangInfo

_POLICIES = {
    Policy.SUPER_POD: super_pods.place,
    Policy.LEVELS: levels.place,
    Policy.LARGE_MODEL: switches.place,
    Policy.NORMAL: switches.place,
}


# Each retry does without one node that the policy chose and a pod would not take.
_MOST_RETRIES = 16


def lay_out(
    snapshot: Snapshot,
    gang: GangInfo,
    layout: Layout,
    fresh: Callable[[], GreedyTrial],
    preferences: NodePreferences,
) -> GreedyTrial:
    """All of the pods with chips get a node, or none does."""
    trial = fresh()
    if any(pod.requirements.chips for pod in trial.pods):
        for request in _requests(snapshot, gang, layout, trial, preferences):
            trial = _pinned(request, trial, fresh)
            if not trial.obstacle:
                break
    for alike in () if trial.obstacle else trial.classes():
        trial.retake(alike, preferences.seats)
        trial.fill(alike, preferences.leanings)
    return trial


def _pinned(request: Request, trial: GreedyTrial, fresh: Callable[[], GreedyTrial]) -> GreedyTrial:
    """`trial` is empty. So is the result, if it has an obstacle."""
    pods, present = request.pods, {*request.fixed, *request.ranks}
    if len(present) < request.layout.pods:
        if request.gang.is_laid_out_at_once:
            trial.obstacle = "Waiting for all of its pods."
            return trial
        request = _with_placeholders(request, present)
    for _ in range(_MOST_RETRIES):
        answer = _POLICIES[request.layout.policy](request)
        if isinstance(answer, str):
            trial.obstacle = answer
            return trial
        trial.obstacle = ""
        if not (refused := trial.pin({pod.uid: answer[pod.rank or 0] for pod in pods})):
            return trial
        trial = fresh()
        request = request._replace(eligible=[n for n in request.eligible if n.name != refused])
    trial.obstacle = "The nodes that suit its network policy do not suit its pods' own rules."
    return trial


def _with_placeholders(request: Request, present: set[int]) -> Request:
    """So that a pod goes only where those that are to follow it would fit too."""
    absent = (rank for rank in range(request.layout.pods) if rank not in present)
    ranks = islice(absent, request.layout.pods - len(present))
    like = replace(request.pods[0], meta=request.pods[0].meta.changed(uid=""))
    placeholders = (like.annotated({names.RANK_INDEX: str(rank)}) for rank in ranks)
    return request._replace(pods=sorted((*request.pods, *placeholders), key=lambda p: p.rank or 0))


def _requests(
    snapshot: Snapshot,
    gang: GangInfo,
    layout: Layout,
    trial: GreedyTrial,
    preferences: NodePreferences,
) -> list[Request]:
    """On nodes that suit every role. Failing that, on any, with the leader's kind first."""
    pods = sorted(
        (pod for pod in trial.pods if pod.requirements.chips), key=lambda pod: pod.rank or 0
    )
    moving = {pod.uid for pod in pods if pod.node}
    fixed = {s.rank: s for s, _ in gang.seated if s.chips and s.pod_uid not in moving}
    ours, vacant = (
        {seat.node for seat in preferences.seats.values()},
        trial.capacities.keys() - {s.node for s in fixed.values()},
    )
    by_role = sorted(
        (alike[0] for alike in trial.classes() if alike[0].requirements.chips),
        key=lambda pod: pod.rank or 0,
    )
    suitable = [vacant - trial.failures(pod).keys() for pod in by_role]

    def preference(name: str) -> tuple[object, ...]:
        health = trial.capacities[name].health
        slow = bool(health.slow or health.slow_chips)
        return (
            name not in suitable[0],
            preferences.leanings.get(name, 0),
            slow,
            name not in ours,
            name,
        )

    for_all, for_any = set.intersection(*suitable), set.union(*suitable)
    free = {name: len(usable_chips(trial.needs, trial.capacities[name])) for name in for_any}
    held = {rank or 0: seat for rank, seat in preferences.seats.items()}
    return [
        Request(
            snapshot,
            gang,
            layout,
            pods,
            [trial.capacities[n].node for n in sorted(nodes, key=preference)],
            free,
            fixed,
            held,
        )
        for nodes in ([for_all] if for_all == for_any else [for_all, for_any])
    ]
