"""Runs a job's network policy, and seats its pods exactly where that says."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from piton.api import names
from piton.api.network import Layout, Policy
from piton.cluster.objects.pod import Pod
from piton.placement.fit import usable_chips
from piton.placement.greedy import GreedyTrial, NewTrial, NodePreferences
from piton.placement.network import levels, racks, super_pods, switches
from piton.placement.network.request import Request
from piton.workloads.gang_info import GangInfo

_POLICIES = {
    Policy.SUPER_POD: super_pods.place,
    Policy.RACKS: racks.place,
    Policy.LEVELS: levels.place,
    Policy.LARGE_MODEL: switches.place,
    Policy.NORMAL: switches.place,
}
# Each retry does without one node that the policy chose and a pod would not take.
_MOST_RETRIES = 16


def lay_out(
    gang: GangInfo, layout: Layout, new_trial: NewTrial, preferences: NodePreferences
) -> GreedyTrial:
    """All of the pods with chips get a node, or none does."""
    trial = new_trial()
    if any(pod.requirements.chips for pod in trial.pods):
        for request in _requests(gang, layout, trial, preferences):
            trial = _run_policy(request, trial, new_trial)
            if not trial.obstacle:
                break
    for alike in () if trial.obstacle else trial.classes():
        trial.retake(alike, preferences.seats)
        trial.fill(alike, preferences.penalties)
    return trial


def _run_policy(request: Request, trial: GreedyTrial, new_trial: NewTrial) -> GreedyTrial:
    """Pin the pods in the empty `trial`. If that fails, return an empty trial with an obstacle."""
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
        trial = new_trial()
        request = request._replace(eligible=[n for n in request.eligible if n.name != refused])
    trial.obstacle = "The nodes that suit its network policy do not suit its pods' own rules."
    return trial


def _with_placeholders(request: Request, present: set[int]) -> Request:
    """Add the absent ranks, so that a pod goes only where the later pods would fit too."""
    absent = (rank for rank in range(request.layout.pods) if rank not in present)
    ranks = islice(absent, request.layout.pods - len(present))
    like = replace(request.pods[0], meta=request.pods[0].meta.changed(uid=""))
    placeholders = (like.annotated({names.RANK_INDEX: str(rank)}) for rank in ranks)
    return request._replace(pods=_with_chips_by_rank((*request.pods, *placeholders)))


def _requests(
    gang: GangInfo, layout: Layout, trial: GreedyTrial, preferences: NodePreferences
) -> list[Request]:
    """A request over the nodes that suit every role, then one over those that suit any."""
    pods = _with_chips_by_rank(trial.pods)
    moving = {pod.uid for pod in pods if pod.node}
    fixed = {s.rank: s for s, _ in gang.seated if s.chips and s.pod_uid not in moving}
    held = {rank or 0: seat for rank, seat in preferences.seats.items()}
    ours = {seat.node for seat in preferences.seats.values()}
    vacant = trial.capacities.keys() - {seat.node for seat in fixed.values()}
    roles = _with_chips_by_rank(alike[0] for alike in trial.classes())
    suitable = [vacant - trial.failures(pod).keys() for pod in roles]

    def best_first(name: str) -> tuple[object, ...]:
        health, suits_leader = trial.capacities[name].health, name in suitable[0]
        slow = bool(health.slow or health.slow_chips)
        penalty = preferences.penalties.get(name, 0), health.is_suspect
        return not suits_leader, penalty, slow, name not in ours, name

    for_all, for_any = set.intersection(*suitable), set.union(*suitable)
    free = {name: len(usable_chips(trial.needs, trial.capacities[name])) for name in for_any}
    requests = []
    for nodes in [for_all] if for_all == for_any else [for_all, for_any]:
        eligible = [trial.capacities[name].node for name in sorted(nodes, key=best_first)]
        requests.append(Request(trial.snapshot, gang, layout, pods, eligible, free, fixed, held))
    return requests


def _with_chips_by_rank(pods: Iterable[Pod]) -> list[Pod]:
    return sorted((pod for pod in pods if pod.requirements.chips), key=lambda pod: pod.rank or 0)
