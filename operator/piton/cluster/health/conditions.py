"""The node conditions, such as node-problem-detector's, that the site counts as faults."""

from dataclasses import replace

from piton.api.settings import Settings
from piton.cluster.health.assessment import DUE_TO_BE_ISOLATED, Fault, Health
from piton.cluster.health.liveness import is_too_many
from piton.cluster.objects.node import Node


class NodeConditions:
    """Timed by our own clock, like a node's silence, so that the guard can see a wave coming."""

    def __init__(self, settings: Settings) -> None:
        self._faulty, self._patience = settings.faulty_node_conditions, settings.node_lost_seconds
        chosen = (*settings.faulty_node_conditions, *settings.closed_node_conditions)
        self._since: dict[str, dict[str, float]] = {each: {} for each in chosen}
        """By type and node."""
        self._npu_nodes: set[str] = set()
        self._evicting: set[tuple[str, str]] = set()
        self._ignored: set[str] = set()
        """The types that so many nodes have that their source is the likelier fault."""

    def saw(self, name: str, node: Node | None, now: float) -> set[str]:
        """Return the other nodes whose health has changed."""
        if not self._since:
            return set()
        (self._npu_nodes.add if node and node.has_npus else self._npu_nodes.discard)(name)
        for kind, since in self._since.items():
            if node and kind in node.conditions:
                since.setdefault(name, now)
            else:
                since.pop(name, None)
                self._evicting.discard((kind, name))
        return self._review_guard(now) | self.tick(now)

    def _review_guard(self, now: float) -> set[str]:
        before, total = self._ignored, len(self._npu_nodes)
        counts = {kind: len(each.keys() & self._npu_nodes) for kind, each in self._since.items()}
        self._ignored = {kind for kind, number in counts.items() if is_too_many(number, total)}
        self._evicting = {each for each in self._evicting if each[0] not in self._ignored}
        for kind in before - self._ignored:
            # Nodes recover one by one, so the stragglers get their full time again.
            self._since[kind] = dict.fromkeys(self._since[kind], now)
        return {name for kind in before ^ self._ignored for name in self._since[kind]}

    def tick(self, now: float) -> set[str]:
        """Return the nodes whose condition has now lasted long enough to move jobs."""
        due = {
            (kind, name)
            for kind in self._faulty
            for name, since in (() if kind in self._ignored else self._since[kind].items())
            if since + self._patience <= now
        }
        new, self._evicting = due - self._evicting, due
        return {name for _, name in new}

    def ignored_on(self, node: Node) -> list[str]:
        return sorted(self._ignored & node.conditions)

    def applied_to(self, health: Health, node: Node) -> Health:
        for kind in (each for each in self._since if each in node.conditions):
            state = "unhealthy" if kind in self._faulty else DUE_TO_BE_ISOLATED
            fault = Fault(node.name, state, detail=f"condition {kind}")
            if kind in self._ignored:
                health = replace(health, is_suspect=True)
                continue
            if not health.closed or health.blind:
                health = replace(health, closed=fault, blind=False)
            if (kind, node.name) in self._evicting:
                health = replace(health, broken=health.broken or fault)
        return health
