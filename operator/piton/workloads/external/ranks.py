"""Gives ranks to the pods of an external workload. A pod's rank is fixed once it is seated."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, count
from typing import NamedTuple

from piton.api import names
from piton.api.gang import GangStatus
from piton.api.resources import STATEFUL_SET
from piton.api.text import whole_number
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.pod import Pod, given_up_at
from piton.cluster.objects.records import Group
from piton.workloads.external.sizing import is_flexible
from piton.workloads.external.volcano_jobs import may_be_withdrawn

_INDEX_KEYS = (
    "volcano.sh/task-index",
    names.REPLICA_INDEX,
    "batch.kubernetes.io/job-completion-index",
)
_LEADING_ROLES = ("master", "chief", "leader")


class Ranking(NamedTuple):
    pods: dict[str, Pod]
    """By UID, each annotated as it is, or will be, bound."""
    unranked: tuple[Pod, ...]
    awaited_until: float | None
    """When the unranked stop waiting, although a leaving pod may still be there."""


def is_present(pod: Pod, *, flexible: bool) -> bool:
    """In a job of fixed size, a pod that has ended well still counts."""
    return not (pod.outcome or pod.meta.terminating) or (not flexible and pod.succeeded)


def leads(pod: Pod) -> bool:
    if pod.instance and pod.instance.has_leader:
        return pod.instance.rank == 0
    return pod.is_leader or pod.role.lower() in _LEADING_ROLES


def rank_pods(
    cache: ClusterCache, group: Group, pods: Sequence[Pod], status: GangStatus, now: float
) -> Ranking:
    seated = {seat.pod_uid: seat.rank for seat in status.seats if seat.pod_uid}
    retiring, flexible = set(status.retiring), status.is_over or is_flexible(group, pods)
    ranks = {pod.uid: seated[pod.uid] for pod in pods if pod.uid in seated}
    ranks |= {pod.uid: pod.rank or 0 for pod in pods if pod.uid in retiring}
    staying = []
    for pod in pods:
        is_leftover = pod.outcome and pod.attempt not in (None, status.attempt)
        if pod.uid in retiring or (is_leftover and pod.uid not in seated):
            continue
        if is_present(pod, flexible=flexible):
            staying.append(pod)
    taken = {seated[pod.uid] for pod in staying if pod.uid in seated}
    # A replacement pod is given its predecessor's rank, and waits until that is free.
    leaving, until = _still_leaving(cache, pods, status, now)
    busy = (set(ranks.values()) - taken) | leaving
    newcomers = [pod for pod in staying if pod.uid not in seated]
    wanted = _chosen_ranks(newcomers, taken, _first_ranks(staying, group.spec.min_task_member))
    unranked = [pod for pod in newcomers if wanted[pod.uid] in busy and not pod.node]
    until = until if unranked else None
    if status.attempt or status.replacements or len(taken) < len(status.seats):
        held, held_until = may_be_withdrawn(newcomers, pods, now)
        unranked, until = (held, held_until) if held else (unranked, until)
    ranks |= {uid: wanted[uid] for uid in wanted.keys() - {pod.uid for pod in unranked}}
    members = {
        pod.uid: pod.annotated({names.RANK_INDEX: str(ranks[pod.uid])})
        for pod in pods
        if pod.uid in ranks
    }
    return Ranking(members, tuple(unranked), until)


def _still_leaving(
    cache: ClusterCache, pods: Iterable[Pod], status: GangStatus, now: float
) -> tuple[set[int], float | None]:
    """A pod on a dead node may stay Terminating for ever, and must not keep its rank so long."""
    ranks, soonest = set(), math.inf
    for pod in pods:
        if pod.meta.terminating and pod.occupies_node and pod.rank is not None:
            until = given_up_at([pod], status) or math.inf
            if now < until and not cache.liveness.lost(pod.node, now):
                ranks.add(pod.rank)
                soonest = min(soonest, until, cache.liveness.lost_at(pod.node) or math.inf)
    return ranks, soonest if soonest < math.inf else None


def _chosen_ranks(
    newcomers: Sequence[Pod], taken: set[int], first_ranks: Mapping[str, int]
) -> dict[str, int]:
    def turn(pod: Pod) -> tuple[object, ...]:
        first = (not pod.node, bool(pod.gates), not pod.requirements.units, not leads(pod))
        return *first, pod.meta.creation_timestamp, pod.name

    chosen: dict[str, int] = {}
    taken, ordered = set(taken), sorted(newcomers, key=turn)
    for pod in ordered:
        # Another scheduler may have ranked an instance's pods by their names.
        own = pod.rank if not pod.instance or pod.instance.rank is None else None
        if own is None and (index := _index(pod)) is not None:
            own = first_ranks[pod.role] + index
        if own is not None and own not in taken:
            chosen[pod.uid] = own
            taken.add(own)
    unused = (rank for rank in count() if rank not in taken)
    return chosen | {pod.uid: next(unused) for pod in ordered if pod.uid not in chosen}


def _first_ranks(pods: Iterable[Pod], declared: Mapping[str, int]) -> dict[str, int]:
    """Each role numbers its pods from 0. Roles with chips come first, and of those the leader."""
    sizes, last = Counter[str](), dict[str, Pod]()
    for pod in pods:
        sizes[pod.role] = max(sizes[pod.role], declared.get(pod.role, 0), (_index(pod) or 0) + 1)
        last[pod.role] = pod
    roles = sorted(sizes, key=lambda r: (not last[r].requirements.units, not leads(last[r]), r))
    return dict(zip(roles, accumulate((sizes[role] for role in roles), initial=0), strict=False))


def _index(pod: Pod) -> int | None:
    owner = pod.meta.controller
    if pod.instance and pod.instance.rank is not None:
        return pod.instance.rank
    if pod.task_index is not None:
        return pod.task_index
    if (owner and owner.kind == STATEFUL_SET.kind) or names.VOLCANO_JOB_NAME in pod.meta.labels:
        return whole_number(pod.name.rpartition("-")[2])
    written = (pod.meta.labels.get(key) or pod.meta.annotations.get(key) for key in _INDEX_KEYS)
    return whole_number(next(filter(None, written), ""))
