"""Decides the next step of all checks together, so that no two get the same node."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from piton.api.node_check import Check, Verdict
from piton.cluster.health import standing
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count
from piton.node_check import rounds
from piton.node_check.availability import (
    can_be_paired,
    is_available,
    likeness,
    neighbourhood,
    partners_to_borrow,
)
from piton.node_check.gate import is_pending
from piton.node_check.results import result_of
from piton.node_check.template import job_key

# More are checked as several at once, so that each fits into an annotation.
_MOST_NODES_IN_A_CHECK = 64
# With fewer, a suspect could not be told from its partner.
_PARTNERS_FOR_A_SUSPECT = 2


class CheckPlanner:
    def __init__(self, snapshot: Snapshot, stored: Sequence[Check], template_problem: str) -> None:
        self._snapshot, self._cache, self._problem = snapshot, snapshot.cache, template_problem
        self._taken = {node for check in stored for node in check.members}
        self._out = {node.name for node in self._cache.nodes if standing.is_out(node)}
        self._out.update(
            n for each in stored for n, v in each.verdicts.items() if v is Verdict.FAILED
        )
        self.deadlines: list[float] = []

    def advanced(self, check: Check) -> Check:
        """Unchanged while a pair of its round still runs."""
        settings = self._snapshot.settings
        if self._problem or not settings.check_template:
            return self._ended(check.changed(spoiled=self._problem))
        deadline, namespace = (
            check.round_began_at + settings.node_check_seconds,
            settings.check_template.namespace,
        )
        running = (pair for pair in check.pairs if not pair.verdict)
        results = [
            result_of(self._snapshot, p, job_key(namespace, check, p), deadline) for p in running
        ]
        if not all(pair.verdict for pair in results):
            self.deadlines.append(deadline)
            return check
        return self._next_round(rounds.with_results(check, results))

    def begun(self) -> Iterator[tuple[Node, Check]]:
        """The new checks, each with the node that is to store it."""
        for key in sorted(filter(self._cache.should_run, self._cache.gangs.checking)):
            if (gang := self._cache.gangs.get(key)) and (request := gang.status.check):
                held = {seat.node for seat in gang.status.seats}.intersection(request.nodes)
                nodes = filter(None, map(self._cache.nodes.named, held - self._taken))
                pending = [node for node in nodes if is_pending(node, request)]
                self._taken.update(node.name for node in pending)
                yield from (self._begin(batch, str(key)) for batch in self._batches(pending))
        yield from self._of_returned_nodes()
        yield from self._of_suspects()

    def _of_returned_nodes(self) -> Iterator[tuple[Node, Check]]:
        snapshot, patience = self._snapshot, self._snapshot.settings.node_check_seconds
        due = [
            n for n in self._cache.our_nodes() if n.check.due_since and n.name not in self._taken
        ]
        due = due if snapshot.settings.node_check_template else []
        for batch in self._batches(node for node in due if is_available(snapshot, node)):
            if len(batch) > 1 or self._problem or self._spare(batch[0], "", 1):
                yield self._begin(batch)
        left = [node for node in due if node.name not in self._taken]
        self.deadlines += ((node.check.due_since or 0) + patience for node in left)
        overdue = (n for n in left if (n.check.due_since or 0) + patience <= snapshot.now)
        yield from map(self._begin, self._batches(overdue))

    def _of_suspects(self) -> Iterator[tuple[Node, Check]]:
        """A suspect never makes a job wait, so none is checked while a job wants room."""
        snapshot = self._snapshot
        nodes = [
            node
            for node in self._cache.our_nodes()
            if node.record and self._is_untried_suspect(node)
        ]
        if not nodes or self._problem:
            return
        if any(
            s.is_unplaced and s.waiting_since and not s.unplaceable
            for s in snapshot.statuses.values()
        ):
            return
        for batch in self._batches(node for node in nodes if is_available(snapshot, node)):
            if (
                len(self._spare(batch[0], "", _PARTNERS_FOR_A_SUSPECT)) + len(batch)
                > _PARTNERS_FOR_A_SUSPECT
            ):
                yield self._begin(batch)

    def _is_untried_suspect(self, node: Node) -> bool:
        settings, now = self._snapshot.settings, self._snapshot.now
        if node.name in self._taken or not standing.is_suspect(node.record, node, settings, now):
            return False
        is_news = any(each.share and each.time > node.check.time for each in node.record)
        return is_news and can_be_paired(node) and not standing.was_acquitted(node, settings, now)

    def _batches(self, nodes: Iterable[Node]) -> list[list[Node]]:
        ordered = sorted(
            nodes, key=lambda n: (likeness(n), neighbourhood(self._snapshot, n), n.name)
        )
        kinds = [list(alike) for _, alike in groupby(ordered, likeness)]
        size = _MOST_NODES_IN_A_CHECK
        return [
            alike[first : first + size] for alike in kinds for first in range(0, len(alike), size)
        ]

    def _begin(self, nodes: Sequence[Node], gang: str = "") -> tuple[Node, Check]:
        now, names = self._snapshot.now, tuple(node.name for node in nodes)
        self._taken.update(names)
        check = Check(
            nodes=names, gang=gang, began_at=now, round_began_at=now, spoiled=self._problem
        )
        return nodes[0], self._next_round(check)

    def _next_round(self, check: Check) -> Check:
        snapshot = self._snapshot
        members = list(filter(None, map(self._cache.nodes.named, sorted(check.members))))
        free = [node for node in members if is_available(snapshot, node, check.gang)]
        spare = self._spare(free[0], check.gang, len(free)) if free else []
        available, to_borrow = (
            {n.name: neighbourhood(snapshot, n) for n in each} for each in (free, spare)
        )
        if not (pairs := rounds.next_pairs(check, available, to_borrow)):
            return self._ended(check)
        self._taken.update(node for pair in pairs for node in pair.nodes)
        return check.changed(pairs=(*check.pairs, *pairs), round_began_at=snapshot.now)

    def _spare(self, like: Node, gang: str, most: int) -> list[Node]:
        here = neighbourhood(self._snapshot, like)
        nodes = partners_to_borrow(self._snapshot, like, gang, self._taken)
        return sorted(nodes, key=lambda node: neighbourhood(self._snapshot, node) != here)[:most]

    def _ended(self, check: Check) -> Check:
        blamed = {
            node for node in check.members if rounds.verdict_on(check, node) is Verdict.FAILED
        }
        percent = self._snapshot.settings.node_check_max_percent
        most = max(sum(node.has_npus for node in self._cache.our_nodes()) * percent // 100, 1)
        if blamed and len(self._out | blamed) > most:
            why = f"checks may keep only {count(most, 'node')} out (setting nodeCheckMaxPercent)"
            check, blamed = check.changed(spoiled=why), set()
        self._out |= blamed
        verdicts = {node: rounds.verdict_on(check, node) for node in sorted(check.members)}
        # A borrowed node that was not judged keeps whatever it had.
        judged = {
            n: v for n, v in verdicts.items() if n in check.nodes or v is not Verdict.INCONCLUSIVE
        }
        return check.changed(ended_at=self._snapshot.now, verdicts=judged)
