"""Decides the next step of all checks together, so that no two get the same node."""

from collections.abc import Iterable, Iterator, Sequence

from piton.api.node_check import Check, Pair, Verdict
from piton.cluster.health.standing import is_out
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count
from piton.node_check import demand, rounds
from piton.node_check.availability import is_available, neighbourhood
from piton.node_check.partners import Partners
from piton.node_check.results import result_of
from piton.node_check.template import job_key

# With fewer, a bad node could not be told from its partner.
_NODES_TO_TELL = 3


class CheckPlanner:
    def __init__(self, snapshot: Snapshot, stored: Sequence[Check], template_problem: str) -> None:
        self._snapshot, self._cache, self._problem = snapshot, snapshot.cache, template_problem
        self._taken = {node for check in stored for node in check.members}
        self._partners = Partners(snapshot, self._taken)
        verdicts = (each for check in stored for each in check.verdicts.items())
        self._out = {node for node, verdict in verdicts if verdict is Verdict.FAILED}
        self._out.update(node.name for node in self._cache.nodes if is_out(node))
        self.deadlines: list[float] = []

    def advanced(self, check: Check) -> Check:
        """Unchanged while a pair of its round still runs."""
        settings = self._snapshot.settings
        if self._problem or not (template := settings.check_template):
            return self._ended(check.changed(spoiled=self._problem))
        deadline = check.round_began_at + settings.node_check_seconds
        results = [
            result_of(self._snapshot, pair, job_key(template.namespace, check, pair), deadline)
            for pair in check.pairs
            if not pair.verdict
        ]
        results = [self._unless_wanted_back(check, pair) for pair in results]
        if not all(pair.verdict for pair in results):
            self.deadlines.append(deadline)
            return check
        return self._next_round(rounds.with_results(check, results))

    def begun(self) -> Iterator[tuple[Node, Check]]:
        """The new checks, each with the node that is to store it."""
        snapshot, patience = self._snapshot, self._snapshot.settings.node_check_seconds
        for gang, nodes in demand.asked_about(snapshot):
            batches = self._batches(nodes)
            self._taken.update(node.name for node in nodes)
            yield from (self._begin(batch, gang) for batch in batches)
        returned = demand.returned(snapshot)
        for batch in self._batches(node for node in returned if is_available(snapshot, node)):
            if self._problem or self._can_muster(batch, 2):
                yield self._begin(batch)
        ends = {node.name: (node.check.due_since or 0) + patience for node in returned}
        self.deadlines += ends.values()
        yield from map(
            self._begin, self._batches(n for n in returned if ends[n.name] <= snapshot.now)
        )
        for batch in self._batches(() if self._problem else demand.idle_suspects(snapshot)):
            if self._can_muster(batch, _NODES_TO_TELL):
                yield self._begin(batch)

    def _unless_wanted_back(self, check: Check, pair: Pair) -> Pair:
        if pair.verdict or not any(
            self._partners.is_wanted_back(n, check.gang) for n in pair.nodes
        ):
            return pair
        return pair.changed(verdict=Verdict.INCONCLUSIVE, detail="a recovering job needed the room")

    def _batches(self, nodes: Iterable[Node]) -> list[list[Node]]:
        free = (node for node in nodes if node.name not in self._taken)
        return list(demand.in_batches(self._snapshot, free))

    def _can_muster(self, nodes: Sequence[Node], least: int) -> bool:
        lacking = least - len(nodes)
        return lacking <= 0 or len(self._partners.to_borrow(nodes[0], "", lacking)) == lacking

    def _begin(self, nodes: Sequence[Node], gang: str = "") -> tuple[Node, Check]:
        now, names = self._snapshot.now, tuple(node.name for node in nodes)
        self._taken.update(names)
        check = Check(nodes=names, gang=gang, began_at=now, round_began_at=now)
        return nodes[0], self._next_round(check.changed(spoiled=self._problem))

    def _next_round(self, check: Check) -> Check:
        snapshot = self._snapshot
        members = filter(None, map(self._cache.nodes.named, sorted(check.members)))
        free = [node for node in members if is_available(snapshot, node, check.gang)]
        # Looking for partners costs as much as there are idle nodes, and few rounds need any.
        open_nodes = [node for node in free if rounds.needs_a_try(check, node.name)]
        most = len(open_nodes) if check.pairs else len(open_nodes) % 2
        spare = self._partners.to_borrow(open_nodes[-1], check.gang, most) if most else []
        if not (pairs := rounds.next_pairs(check, self._places(free), self._places(spare))):
            return self._ended(check)
        self._taken.update(node for pair in pairs for node in pair.nodes)
        return check.changed(pairs=(*check.pairs, *pairs), round_began_at=snapshot.now)

    def _places(self, nodes: Iterable[Node]) -> dict[str, str]:
        return {node.name: neighbourhood(self._snapshot, node) for node in nodes}

    def _ended(self, check: Check) -> Check:
        blamed = {n for n in check.members if rounds.verdict_on(check, n) is Verdict.FAILED}
        if blamed and len(self._out | blamed) > (most := self._most_out()):
            why = f"checks may keep only {count(most, 'node')} out (setting nodeCheckMaxPercent)"
            check, blamed = check.changed(spoiled=why), set()
        self._out |= blamed
        verdicts = {node: rounds.verdict_on(check, node) for node in sorted(check.members)}
        for node in check.members.difference(check.nodes):
            if verdicts[node] is Verdict.INCONCLUSIVE:
                # A borrowed node that was not judged keeps whatever it had.
                del verdicts[node]
        return check.changed(ended_at=self._snapshot.now, verdicts=verdicts)

    def _most_out(self) -> int:
        npu_nodes = sum(node.has_npus for node in self._cache.our_nodes())
        return max(npu_nodes * self._snapshot.settings.node_check_max_percent // 100, 1)
