"""How many of a large job's pods the cluster could hold if it were idle, and so how many to make.

It counts, and places nothing. The count may be too high, as health, other pods, volumes and network
policies are left out. It must never be too low: the job would wait for pods that nobody makes.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from piton.api import names
from piton.api.base import Key
from piton.api.gang import Notice
from piton.api.quantity import UNIT, format_quantity
from piton.api.reasons import Reason
from piton.api.terms import WORKER_ROLE
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.cache.memo import Memo
from piton.cluster.health.assessment import Health
from piton.cluster.objects.node import Node, selects
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.capacity import NodeCapacity
from piton.cluster.wording import count, either, first_few
from piton.placement.constraints.node_rules import filter_resources, filter_taints
from piton.placement.constraints.pod_affinity import term_selects
from piton.placement.fit import NOT_SELECTED, fit
from piton.placement.needs import FREE_NODES, FilterFailure, Needs, needs_of
from piton.placement.shortfall import selector_mismatch
from piton.queueing.resource_quota import fewest_pods
from piton.workloads.ascendjob import model_pods
from piton.workloads.ascendjob.acceptance import usable_job
from piton.workloads.gang_info import GangInfo

FEW_PODS = 16
"""So many are made though they have no room, for an autoscaler to see."""
_HOSTNAME = "kubernetes.io/hostname"
_INDEX_LABELS = (names.REPLICA_INDEX, names.SHORT_REPLICA_INDEX)
_HEALTHY = Health()


class IdleRoom(NamedTuple):
    pods: int
    reason: str = ""
    """Empty if all of the job's pods have room."""
    why: str = ""
    """What keeps out the next pod, and what would help."""


_Cap = tuple[str, str, int, str]
"""A Queue, a resource, how much of it the Queue allows, and the field that says so."""
_Known = Memo[Key, tuple[object, IdleRoom | None]]
_BY_TEMPLATES, _BY_PODS = _Known(), _Known()


def pods_to_make(cache: ClusterCache, gang: GangInfo) -> int:
    """How many pods the gang is to have. Any that it has beyond that stay."""
    status, replicas = gang.status, gang.terms.replicas
    if gang.external or replicas <= FEW_PODS or len(gang.current) >= replicas:
        return replicas
    # A recovering gang gets back every pod that it had, whatever has become of the nodes.
    leader_rank = gang.terms.leader_rank
    ranks = (seat.rank for seat in (*status.seats, *status.previous) if seat.rank != leader_rank)
    had = max((rank + 1 + bool(leader_rank) for rank in ranks), default=0)
    if had >= replicas:
        return replicas
    room = max(idle_room(cache, gang).pods, had)
    if room < fewest_pods(gang):
        return FEW_PODS
    if gang.terms.elastic:
        # Its size is chosen to fit.
        return replicas
    done = sum(bool(seat.succeeded) for seat in status.seats) if gang.terms.all_must_succeed else 0
    return min(room + done + FEW_PODS, replicas)


def never_fits(cache: ClusterCache, gang: GangInfo) -> Notice | None:
    """Why a gang that has its few pods gets no more, though it needs them to start."""
    needed, made = fewest_pods(gang), len(gang.unseated)
    if not FEW_PODS <= made < needed or pods_to_make(cache, gang) >= needed:
        return None
    pods, reason, why = idle_room(cache, gang)
    message = (
        f"At most {pods} of {needed} pods would fit, even if all other jobs ended. {why}"
        f" Until then it has only {made} pods."
    )
    return Notice(reason=reason, message=message)


def idle_room(cache: ClusterCache, gang: GangInfo) -> IdleRoom:
    """The count stops at the job's full size, so a job that fits costs only that many nodes."""
    job = cache.jobs.get(gang.job)

    def from_templates() -> Mapping[str, Pod]:
        resolved = usable_job(cache, gang)
        return model_pods.from_templates(resolved, gang) if resolved else {}

    room = _remembered(cache, gang, _BY_TEMPLATES, job and job.spec, from_templates)
    # A webhook may have given the pods a toleration, or anything else that makes them fit.
    if (not room or room.reason) and (real := model_pods.as_admitted(cache, gang)):
        asks = [pod.requirements for pod in real.values()]
        by_pods = _remembered(cache, gang, _BY_PODS, asks, lambda: real)
        room = max(filter(None, (by_pods, room)), key=lambda each: each.pods)
    return room or IdleRoom(gang.asked.replicas)


def _remembered(
    cache: ClusterCache,
    gang: GangInfo,
    memo: _Known,
    source: object,
    models: Callable[[], Mapping[str, Pod]],
) -> IdleRoom | None:
    """Count again only when the job, a node or the Queue has changed."""
    seen, caps = cache.by_job.call(_SeenNodes, cache), _caps(cache, gang)
    version = cache.of_occupancy.call(_SeenNodes.version, seen)
    inputs = gang.asked, gang.options.slice_family, source, caps, version
    counted, room = cache.by_job[memo].get(gang.job, (None, None))
    if counted != inputs:
        pods = models()
        room = _count(cache, gang, pods, cache.our_nodes(), caps) if pods else None
        cache.by_job[memo][gang.job] = inputs, room
    return room


class _SeenNodes:
    """One list for all jobs. With one each, they would keep many outdated Nodes in memory."""

    def __init__(self, cache: ClusterCache) -> None:
        self._cache, self._nodes, self._version = cache, list[Node](), 0

    def version(self) -> int:
        """It rises when a node has changed, but not for a heartbeat."""
        old, self._nodes = self._nodes, list(self._cache.nodes)
        self._version += old != self._nodes
        return self._version


def _caps(cache: ClusterCache, gang: GangInfo) -> list[_Cap]:
    caps: list[_Cap] = []
    for queue in cache.queues.chain(gang.group.queue):
        capability = queue.spec.capability.items()
        caps += [(queue.name, name, cap, "spec.capability") for name, cap in capability]
        if (pods := queue.rules.max_processes) is not None:
            caps.append((queue.name, "pods", pods * UNIT, names.MAX_PROCESSES))
    if (units := cache.rules_of(gang.group).max_allotment) is not None:
        caps.append((gang.group.queue, gang.asked.resource, units * UNIT, names.MAX_ALLOTMENT))
    return caps


def _count(
    cache: ClusterCache,
    gang: GangInfo,
    models: Mapping[str, Pod],
    nodes: Sequence[Node],
    caps: Sequence[_Cap],
) -> IdleRoom:
    terms = gang.asked
    workers = next((role for role in terms.roles if role.name == WORKER_ROLE), None)
    if not workers or WORKER_ROLE not in models:
        return IdleRoom(terms.replicas)
    # A leader counts only if it is among the pods that must start together.
    is_needed = terms.elastic or fewest_pods(gang) > workers.replicas
    first = (role.name for role in terms.roles if is_needed or role.priority < workers.priority)
    leader = next((models.get(name) for name in first if name != WORKER_ROLE), None)
    needs = needs_of(gang)._replace(spans_nodes=False, distributed=terms.distributed)
    idle = _IdleNodes(cache, needs, models[WORKER_ROLE], leader)
    rooms = (idle.room(nodes, workers.replicas), *_in_queue(idle.worker, leader, caps))
    room = min(rooms, key=lambda each: each.pods)
    return room if room.pods < workers.replicas + bool(leader) else IdleRoom(terms.replicas)


def _asks(pod: Pod | None) -> dict[str, int]:
    return dict(pod.requirements.requests, pods=UNIT) if pod else {}


def _in_queue(worker: Pod, leader: Pod | None, caps: Sequence[_Cap]) -> Iterator[IdleRoom]:
    each, first = _asks(worker), _asks(leader)
    for queue, resource, cap, field in (cap for cap in caps if each.get(cap[1])):
        left = cap - first.get(resource, 0)
        why = (
            f"Queue {queue} allows {format_quantity(cap)} {resource}."
            f" Raise its {field}, or ask for fewer pods."
        )
        yield IdleRoom(
            left // each[resource] + bool(leader) if left >= 0 else 0, Reason.QUEUE_FULL, why
        )


class _IdleNodes:
    def __init__(self, cache: ClusterCache, needs: Needs, worker: Pod, leader: Pod | None) -> None:
        self._needs, self.worker, self._leader = needs, worker, leader
        self._asks = {name: amount for name, amount in _asks(worker).items() if amount}
        # A term about a pod's index selects the first worker, but not the others.
        apart = worker.requirements.anti_affinity
        terms = tuple(t for t in apart if all(r.key not in _INDEX_LABELS for r in t.selector or ()))
        repels = partial(term_selects, cache)
        keys = {term.topology_key for term in terms if repels(term, worker)}
        self._apart_by = min(keys - {_HOSTNAME} or keys, default="")
        """No two workers share a value of this node label."""
        self._shuns_leader = {t.topology_key for t in terms if leader and repels(t, leader)}
        ours, theirs = worker.requirements.ports, leader.requirements.ports if leader else ()
        self._ports_clash = not set(ours).isdisjoint(theirs)
        self._devices_fit = set[object]()

    def room(self, nodes: Sequence[Node], wanted: int) -> IdleRoom:
        workers, most_on_one, domains = 0, 0, set[str]()
        counted, causes = dict[str, int](), Counter[tuple[str, str]]()
        for node in nodes:
            if failure := self._failure(self.worker, node):
                causes[failure.cause, failure.remedy] += 1
                continue
            number, limit = self._workers_on(node)
            causes[f"held to {count(number, 'pod')} by {limit}", "add nodes"] += 1
            if (domain := node.labels.get(self._apart_by)) is not None:
                number = int(domain not in domains)
                domains.add(domain)
            counted[node.name] = number
            workers, most_on_one = workers + number, max(most_on_one, number)
            if workers >= wanted + most_on_one:
                break
        if self._leader:
            displaced = self._fewest_displaced(self._leader, nodes, counted, workers - wanted)
            if isinstance(displaced, Counter):
                return _explained(0, self._leader, displaced, nodes)
            workers -= displaced
        return _explained(workers + bool(self._leader), self.worker, causes, nodes)

    def _fewest_displaced(
        self, leader: Pod, nodes: Sequence[Node], counted: Mapping[str, int], to_spare: int
    ) -> int | Counter[tuple[str, str]]:
        """How many counted workers the leader takes the place of, or else why no node takes it."""
        fewest, causes = None, Counter[tuple[str, str]]()
        for node in nodes:
            alone = counted.get(node.name, 0)
            displaced = alone and max(alone - self._workers_beside(leader, node), 0)
            if fewest is not None and fewest <= displaced:
                continue
            if failure := self._failure(leader, node):
                causes[failure.cause, failure.remedy] += 1
            elif (fewest := displaced) <= max(to_spare, 0):
                break
        return causes if fewest is None else fewest

    def _failure(self, pod: Pod, node: Node) -> FilterFailure | None:
        asked = pod.requirements
        if not selects(asked, node):
            return NOT_SELECTED
        idle = NodeCapacity(node, _HEALTHY)
        failure = filter_taints(asked, node) or filter_resources(asked, idle)
        # Choosing chips is slow, so one node that has them speaks for all that are like it.
        sharing = node.is_shared, node.sharing_problem, node.chip_memory
        alike = pod.name, node.family, node.kind and node.kind.name, len(node.inventory), sharing
        if alike not in self._devices_fit:
            answer = fit(asked, self._needs, idle)
            if isinstance(answer, FilterFailure) and answer != filter_resources(asked, idle):
                return answer
            self._devices_fit.add(alike)
        return failure

    def _workers_on(self, node: Node) -> tuple[int, str]:
        """How many workers a node that takes one could hold, and what keeps out the next."""
        if self._apart_by in node.labels:
            return 1, f"pod anti-affinity on {self._apart_by}"
        number, limit = min((node.allocatable[r] // each, r) for r, each in self._asks.items())
        if number > 1 and (ports := self.worker.requirements.ports):
            return 1, f"host port {min(ports).port}"
        return number, "the pod limit" if limit == "pods" else limit

    def _workers_beside(self, leader: Pod, node: Node) -> int:
        """Only for a node that takes a worker."""
        if self._apart_by in node.labels and self._apart_by != _HOSTNAME:
            # Another node of the domain may take its worker.
            return 1
        if self._ports_clash or any(key in node.labels for key in self._shuns_leader):
            return 0
        taken = _asks(leader)
        return min((node.allocatable[r] - taken.get(r, 0)) // n for r, n in self._asks.items())


def _explained(
    pods: int, pod: Pod, causes: Counter[tuple[str, str]], nodes: Sequence[Node]
) -> IdleRoom:
    if list(causes) == [(NOT_SELECTED.cause, NOT_SELECTED.remedy)]:
        return IdleRoom(pods, Reason.NO_MATCHING_NODE, selector_mismatch(pod.requirements, nodes))
    commonest = sorted(causes, key=lambda each: (-causes[each], each))
    listed = first_few((f"{causes[each]} {each[0]}" for each in commonest), "; ") or "none"
    # No node would be freer than it is in this count.
    remedies = (remedy for _, remedy in commonest if remedy not in ("", FREE_NODES))
    remedy = either(dict.fromkeys((*remedies, "add nodes", "ask for fewer pods")))
    why = f"Nodes, for a {pod.role}: {listed}. To start it, {remedy}."
    return IdleRoom(pods, Reason.NO_NODE_FITS, why)
