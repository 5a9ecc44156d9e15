"""Nodes that are closed to some gangs' pods with chips: earmarked ones, and reserved ones."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Set
from functools import cached_property

from piton.api.base import Key
from piton.api.gang import GangStatus
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.health.assessment import Health
from piton.cluster.health.standing import awaits_check
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.queue import Queue, QueuePolicy
from piton.cluster.objects.records import owning_job
from piton.cluster.snapshot.leftovers import Leftover, leftovers_in


def job_name(cache: ClusterCache, gang: Key) -> str:
    """What people call the job that a gang belongs to."""
    group, status = cache.groups.get(gang), cache.gang_status(gang)
    if job := group and group.job:
        return str(job)
    return str(Key(gang.namespace, (status and status.workload) or gang.name))


def holder_of(cache: ClusterCache, pod: Pod) -> str:
    if pod.group and not cache.should_run(pod.group) and (job := owning_job(pod.meta)):
        return f"{job} (ended)"
    return job_name(cache, pod.group) if pod.group else f"pod {pod.meta.key}"


def _passes_earmarks(status: GangStatus | None, starved: Key) -> bool:
    """Otherwise one broken chip, or an update, would stop a job that had all it needed."""
    if not status:
        return False
    # A backfilled gang had the nodes only on loan, and its clock stands still while it waits.
    is_on_loan = status.is_unplaced and status.held and status.held.backfilled_for == str(starved)
    return bool(status.rolling or (status.is_recovering and not is_on_loan))


class NodeReservations:
    def __init__(
        self,
        cache: ClusterCache,
        statuses: Mapping[Key, GangStatus],
        health: Callable[[Node], Health],
        gone: Set[str],
        reserved: Mapping[str, str] | None = None,
        *,
        after_checks: bool = False,
    ) -> None:
        self._after_checks = after_checks
        self._cache, self._statuses, self._health, self._gone = cache, statuses, health, gone
        self.earmarked = {node: key for key, each in statuses.items() for node in each.earmarks}
        self.reserved = self._reserve_nodes() if reserved is None else reserved
        """By node, the RESERVE queue that has it."""
        self._reserving = {q.name for q in cache.queues if q.rules.policy is QueuePolicy.RESERVE}

    def obstacle(self, node: Node, gang: Key) -> str:
        """Why the gang may not use the node, to complete "3 nodes ...". Empty if it may."""
        if self.is_check(gang):
            return ""
        if reservation := self.blocked_reason(node, gang):
            return reservation
        queue = self._queue_of(gang) if self._reserving else ""
        if queue in self._reserving and any(each != queue for each in self._queues_on(node.name)):
            return "in use by other queues, and this one takes whole nodes"
        return ""

    def blocked_reason(self, node: Node, gang: Key) -> str:
        """Like `obstacle`, but only for the reservations that no eviction would lift."""
        if not self._after_checks and awaits_check(node, self._cache.settings):
            return "closed until a node check ends"
        starved = self.earmarked.get(node.name, gang)
        if starved != gang and not _passes_earmarks(self._statuses.get(gang), starved):
            return f"earmarked for job {job_name(self._cache, starved)}"
        if (holder := self.reserved.get(node.name)) and holder != self._queue_of(gang):
            return f"reserved for Queue {holder}"
        return ""

    def is_check(self, gang: Key) -> bool:
        """A pair check is brief, and may use an idle node whoever it is kept for."""
        group = self._cache.groups.get(gang) if self._cache.settings.node_check_template else None
        return group is not None and group.is_check

    def takes_whole_nodes(self, queue: str) -> bool:
        return queue in self._reserving

    def nodes_in_use(self, queue: str) -> set[str]:
        return {node for node, queues in self._chips_by_queue.items() if queue in queues}

    def chips_given(self, besides: Key) -> Counter[str]:
        """By node: how many chips the other gangs have been given."""
        given = Counter[str]()
        for gang, status in self._statuses.items():
            if gang != besides:
                for seat in status.claims:
                    given[seat.node] += 0 if seat.succeeded else len(seat.chips)
        return given

    def _queue_of(self, gang: Key | None) -> str:
        group = self._cache.groups.get(gang) if gang else None
        return group.queue if group else ""

    @cached_property
    def _chips_by_queue(self) -> dict[str, Counter[str]]:
        """By node and queue, the chips that have been given out."""
        chips: dict[str, Counter[str]] = {}
        for gang, status in self._statuses.items():
            queue, pods = self._queue_of(gang), self._cache.pods.of_group(gang)
            for seat in (each for each in status.claims if not each.succeeded):
                pod = pods.get(seat.pod_uid or "")
                if seat.chips or (pod and pod.requirements.units):
                    chips.setdefault(seat.node, Counter())[queue] += len(seat.chips) or 1
        for pod, _, _, queue, _ in self._leftovers.values():
            if pod.requirements.units and pod.uid not in self._gone:
                chips.setdefault(pod.node, Counter())[queue] += len(pod.chips) or 1
        return chips

    @cached_property
    def _leftovers(self) -> dict[str, Leftover]:
        return {each.pod.uid: each for each in leftovers_in(self._cache) if each.pod.is_live}

    def _queues_on(self, node: str) -> Iterator[str]:
        yield from self._chips_by_queue.get(node, ())
        for pod in self._cache.pods.on_node(node):
            is_other = pod.uid not in self._gone and pod.uid not in self._leftovers
            if pod.occupies_node and pod.requirements.units and is_other:
                yield self._queue_of(pod.group)

    def _reserve_nodes(self) -> dict[str, str]:
        reserving = (q for q in self._cache.queues if q.rules.policy is QueuePolicy.RESERVE)
        queues = sorted(reserving, key=lambda queue: (queue.rules.tier, queue.name))
        reserved = {node: q.name for q in reversed(queues) for node in self.nodes_in_use(q.name)}
        # A parent takes no jobs, so nodes that it kept would stay idle.
        for queue in (each for each in queues if not self._cache.queues.children(each.name)):
            if (short := queue.rules.instances - len(self.nodes_in_use(queue.name))) > 0:
                open_nodes = (node for node in self._emptiest_first(queue) if node not in reserved)
                reserved |= dict.fromkeys(list(open_nodes)[:short], queue.name)
        return reserved

    def _emptiest_first(self, queue: Queue) -> list[str]:
        """Busy nodes are candidates too: once reserved they take no new pod, and so drain."""
        named = {*queue.spec.capability, *queue.spec.guarantee.resource} & BY_RESOURCE.keys()

        def suits(node: Node) -> bool:
            wanted = node.inventory and (not named or node.family.resource in named)
            free = not node.cordoned and node.name not in self.earmarked
            return bool(wanted and free and not (node.is_shared or self._health(node).closed))

        def load(node: Node) -> tuple[int, float]:
            pods = (pod for pod in self._cache.pods.on_node(node.name) if pod.occupies_node)
            promised = self._chips_by_queue.get(node.name, Counter()).total()
            busy = max(sum(pod.requirements.units for pod in pods), promised)
            return len(self._health(node).unfit_chips), busy

        # Placement fills nodes in name order, so reserving from the end disturbs it least.
        nodes = sorted(filter(suits, self._cache.our_nodes()), key=lambda n: n.name, reverse=True)
        return [node.name for node in sorted(nodes, key=load)]
