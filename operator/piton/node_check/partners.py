"""The idle nodes that a check may borrow as partners."""

from collections.abc import Container
from functools import cached_property
from itertools import islice

from piton.api.base import Key
from piton.cluster.health.standing import awaits_check, has_valid_pass
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.snapshot import Snapshot
from piton.node_check.availability import is_available, likeness, neighbourhood
from piton.queueing.admission import NO_ROOM


class Partners:
    def __init__(self, snapshot: Snapshot, taken: Container[str]) -> None:
        self._snapshot, self._taken = snapshot, taken

    def to_borrow(self, like: Node, lender: str, most: int) -> list[Node]:
        """Neighbours first, then the lender's other nodes, which idle anyway, then passed ones."""
        snapshot, here = self._snapshot, neighbourhood(self._snapshot, like)

        def best_first(node: Node) -> tuple[bool, ...]:
            has_passed = has_valid_pass(node, snapshot.settings, snapshot.now)
            is_near = neighbourhood(snapshot, node) == here
            return not is_near, not self._is_lent(node.name, lender), not has_passed

        idle = snapshot.nodes_with_idle(len(like.inventory))
        alike = (n for n in idle if n is not like and likeness(n) == likeness(like))
        nodes = sorted((node for node in alike if node.name not in self._taken), key=best_first)
        return list(islice((node for node in nodes if self._suits(node, like, lender)), most))

    def is_wanted_back(self, name: str, lender: str) -> bool:
        """A check never holds up another job's recovery."""
        node = self._snapshot.cache.nodes.named(name)
        is_closed = node and awaits_check(node, self._snapshot.settings)
        return self._a_recovery_lacks_room and not (is_closed or self._is_lent(name, lender))

    @cached_property
    def _a_recovery_lacks_room(self) -> bool:
        gangs = self._snapshot.active.values()
        return any(each.is_recovering and each.wait_reason in NO_ROOM for each in gangs)

    def _is_lent(self, name: str, lender: str) -> bool:
        return any(str(claim.gang) == lender for claim in self._snapshot.claims_on(name))

    def _suits(self, node: Node, like: Node, lender: str) -> bool:
        snapshot = self._snapshot
        if not is_available(snapshot, node, lender) or self.is_wanted_back(node.name, lender):
            return False
        is_doubtful = snapshot.health(node).is_suspect or awaits_check(node, snapshot.settings)
        is_kept = snapshot.reservations.blocked_reason(node, Key("", ""))
        is_open = not is_kept or self._is_lent(node.name, lender)
        # A template need not tolerate a taint that only some nodes have.
        return is_open and not is_doubtful and set(node.taints) <= set(like.taints)
