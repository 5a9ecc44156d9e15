"""Where every queue and gang stands in this round: what there is, who wants it, who has it."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from piton.api.base import Key
from piton.api.gang import GangStatus, Phase
from piton.api.quantity import UNIT
from piton.api.reasons import Reason
from piton.cluster.hardware.chips import BY_RESOURCE
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.snapshot import Ledger
from piton.queueing.admission import age_of, has_its_minimum, priority_of
from piton.queueing.after_eviction import remaining
from piton.queueing.share_arithmetic import Claimant, Pool, job_shares, queue_shares
from piton.queueing.waiting_order import line_up
from piton.workloads.gang_info import Roster
from piton.workloads.lookup import all_rosters

_ACTIVE = (Phase.STOPPING, Phase.BINDING, Phase.RUNNING)
_TRIED_WITHIN_SECONDS = 10
_UNTRIED = ("", Reason.WAITING_FOR_PODS)


class Standing:
    """For one resource. Nothing that is decided in a round moves a share."""

    def __init__(self, ledger: Ledger, resource: str) -> None:
        self._ledger, self.resource = ledger, resource
        every = ledger.once(all_rosters).items()
        self.rosters = {key: each for key, each in every if each.terms.resource == resource}
        self.claimants = {k: self._claimant(r) for k, r in self.rosters.items() if _demands(r)}

    @cached_property
    def shares(self) -> dict[str, int]:
        return queue_shares(self._capacity(), self.pools, self.claimants.values())

    @cached_property
    def demands(self) -> Counter[str]:
        demands = Counter[str]()
        for each in self.claimants.values():
            demands[each.queue] += each.full
        return demands

    @cached_property
    def due(self) -> dict[Key, int]:
        """Each job's share, in the fair-share queues."""
        return job_shares(self.shares, self.pools, self.claimants.values())

    @cached_property
    def has_elastic_jobs(self) -> bool:
        return any(each.step for each in self.claimants.values())

    @cached_property
    def line(self) -> list[Claimant]:
        waiting = {key for key in self.claimants if self.rosters[key].status.phase not in _ACTIVE}
        return line_up(self.shares, self.pools, list(self.claimants.values()), waiting)

    @cached_property
    def by_seniority(self) -> list[Key]:
        """The waiting gangs by tier, priority and age, whatever their queues' shares."""
        waiting = (c for c in self.claimants.values() if self.rosters[c.key].status.waiting_since)
        ranked = sorted(waiting, key=lambda c: (self.pools[c.queue].rules.standing, c.precedence))
        return [each.key for each in ranked]

    @cached_property
    def positions(self) -> dict[Key, int]:
        return {each.key: number for number, each in enumerate(self.line)}

    @cached_property
    def lines_by_queue(self) -> dict[str, list[Key]]:
        lines: dict[str, list[Key]] = {}
        for each in self.line:
            lines.setdefault(each.queue, []).append(each.key)
        return lines

    @cached_property
    def lowest_priorities(self) -> dict[tuple[str, str], int]:
        """By queue and user."""
        highest_first = sorted(self.claimants.values(), key=lambda each: -each.priority)
        return {(each.queue, each.user): each.priority for each in highest_first}

    @cached_property
    def provisional_until(self) -> float:
        """A gang that has not been tried yet may turn out to fit no cluster, and claim nothing."""
        new = (self.rosters[key] for key in self.claimants if _is_new(self.rosters[key]))
        made_at = (pod.meta.creation_timestamp for each in new for pod in each.candidates)
        return max(made_at, default=0) + _TRIED_WITHIN_SECONDS

    @cached_property
    def pools(self) -> dict[str, Pool]:
        view, reserved = self._ledger.view, Counter[str]()
        for name, queue in self._ledger.fences.reserved.items():
            if node := view.nodes.named(name):
                reserved[queue] += self._offered(node)
        pools = {each.group.queue: Pool() for each in self.rosters.values()}
        for each in view.queues:
            caps = (each.spec.capability.get(self.resource), self._process_cap(each.name))
            cap = min((amount // UNIT for amount in caps if amount is not None), default=None)
            guarantee = each.spec.guarantee.resource.get(self.resource, 0) // UNIT
            pools[each.name] = Pool(each.rules, cap, guarantee, reserved[each.name])
        return pools

    def held(self, gang: Key, status: GangStatus | None) -> int:
        """What a gang has, or is being kept for it."""
        roster, written_off = self.rosters.get(gang), self._ledger.view.liveness.written_off
        if not roster or not status:
            return 0
        seats = [s for s in status.claims if not s.succeeded and s.node not in written_off]
        if self.resource in BY_RESOURCE and not status.reclaim and not status.switch:
            return sum(len(seat.chips) for seat in seats)
        if self.resource in BY_RESOURCE:
            # A promised seat may be one that it holds already.
            return len({(seat.node, chip) for seat in seats for chip in seat.chips})
        pods = (roster.pods.get(seat.pod_uid or "") for seat in seats)
        holds = ((seat.requests or {}).get(self.resource, 0) // UNIT for seat in seats)
        return sum(pod.demand.units for pod in pods if pod) + sum(holds)

    def _claimant(self, roster: Roster) -> Claimant:
        view, terms, status = self._ledger.view, roster.asked, roster.status
        spares = sum(len(seat.chips) for seat in status.spares)
        done = sum(pod.demand.units for pod in roster.current if pod.phase == "Succeeded")
        return Claimant(
            key=roster.key,
            queue=roster.group.queue,
            minimum=max(terms.least_units - done, 0),
            full=0 if done and done >= roster.terms.units else terms.units + spares - done,
            used=self.held(roster.key, status),
            priority=priority_of(view, roster),
            age=age_of(view, roster),
            step=terms.step_units,
        )

    def _process_cap(self, queue: str) -> int | None:
        """The most that the queue's largest pods could use, if only so many may be bound."""
        found = self._ledger.view.queues.named(queue)
        if not found or (left := found.rules.max_processes) is None:
            return None
        jobs = (self.rosters[key].asked for key, c in self.claimants.items() if c.queue == queue)
        total = 0
        for terms in sorted(jobs, key=lambda each: -each.units / max(each.replicas, 1)):
            pods = min(terms.replicas, left)
            total += terms.units * pods // max(terms.replicas, 1)
            left -= pods
        return total * UNIT

    def _capacity(self) -> int:
        return sum(map(self._offered, self._ledger.view.our_nodes()))

    @cached_property
    def _our_pods(self) -> set[str]:
        return set().union(*(self.rosters[key].pods for key in self.claimants))

    def _offered(self, node: Node) -> int:
        view, whole, ours = self._ledger.view, self.resource in BY_RESOURCE, self._our_pods
        if node.name in view.liveness.written_off or (
            whole and node.family.resource != self.resource
        ):
            return 0
        health = self._ledger.health(node)
        # A node that is silent, or whose data is bad, must not shrink shares and so evict.
        is_open = not node.ready or not (node.cordoned or (health.closed and not health.blind))
        tenancy = view.pods.tenancy(node.name)
        if whole and is_open and not health.unfit_chips and tenancy.uids <= ours:
            return len(node.inventory)
        pods = tenancy.pods
        # The chips of a pod that is on its way out are as good as ours.
        others = [pod for pod in pods if pod.uid not in ours and pod.is_live]
        if not whole:
            offered = node.allocatable.get(self.resource, 0) // UNIT if is_open else 0
            taken = sum(pod.demand.units for pod in others if pod.demand.resource == self.resource)
            return max(offered - taken, 0)
        chips = node.inventory.keys() - health.unfit_chips.keys() if is_open else set()
        chips.update(chip for pod in pods if pod.uid in ours for chip in pod.chips)
        return len(chips.difference(*(pod.chips for pod in others)))


def standing_of(ledger: Ledger, resource: str) -> Standing:
    return ledger.once(Standing, resource)


def use_of(ledger: Ledger, resource: str) -> Mapping[str, int]:
    """By queue, as the decisions so far leave it. What is being given up no longer counts."""
    return ledger.derived(_use, resource)


def _use(ledger: Ledger, resource: str) -> Counter[str]:
    standing, total = standing_of(ledger, resource), Counter[str]()
    for key, status in remaining(ledger).items():
        if roster := standing.rosters.get(key):
            total[roster.group.queue] += standing.held(key, status)
    return total


def _demands(roster: Roster) -> bool:
    """A group with no pods claims nothing, unless it is between two attempts."""
    status = roster.status
    if roster.terms.suspended:
        return False
    if status.phase is not Phase.WAITING:
        return status.phase in _ACTIVE or _is_new(roster) or _is_to_be_sized(roster)
    if status.waiting_since:
        return not status.unplaceable
    between = status.open_incident is not None
    return (
        _is_new(roster)
        or _is_to_be_sized(roster)
        or (between and status.reason in (*_UNTRIED, Reason.BACK_OFF))
    )


def _is_untried(status: GangStatus) -> bool:
    return status.is_unplaced and status.reason in _UNTRIED


def _is_to_be_sized(roster: Roster) -> bool:
    """An elastic job's share says how many pods to make, so it claims one before it has any."""
    return _is_untried(roster.status) and roster.terms.elastic is not None


def _is_new(roster: Roster) -> bool:
    status = roster.status
    ready = (
        _is_untried(status)
        and has_its_minimum(roster)
        and not (roster.guest and roster.guest.problem)
    )
    return ready and not status.open_incident
