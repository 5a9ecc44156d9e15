"""All Gangs, and which of them matter to other gangs, so that a cycle need not read the rest."""

from collections.abc import Collection

from piton.api.base import Key
from piton.api.gang import GangStatus
from piton.cluster.objects.records import Gang
from piton.cluster.objects.store import Store, discard


def is_active(status: GangStatus) -> bool:
    """False for a gang that has ended, or that only waits: it holds nothing and is owed nothing."""
    favoured = status.earmarks or status.open_incident or status.rolling or status.vacated_at
    holds = not status.is_unplaced or status.claims or status.leftovers
    return not status.is_over and bool(favoured or holds)


class GangIndex(Store[Gang]):
    def __init__(self) -> None:
        super().__init__()
        self.active: set[Key] = set()
        self.checking: set[Key] = set()
        self._suspecting: dict[str, dict[str, Gang]] = {}

    def suspecting(self, node: str) -> Collection[Gang]:
        """The gangs that have given the node a point."""
        return self._suspecting.get(node, {}).values()

    def put(self, record: Gang) -> Gang | None:
        if old := super().put(record):
            self._unindex(old)
        if is_active(record.status):
            self.active.add(record.meta.key)
        if record.status.is_checking:
            self.checking.add(record.meta.key)
        for node in suspected_nodes(record):
            self._suspecting.setdefault(node, {})[record.meta.uid] = record
        return old

    def remove(self, key: Key, uid: str) -> Gang | None:
        if old := super().remove(key, uid):
            self._unindex(old)
        return old

    def _unindex(self, gang: Gang) -> None:
        self.active.discard(gang.meta.key)
        self.checking.discard(gang.meta.key)
        for node in suspected_nodes(gang):
            discard(self._suspecting, node, gang.meta.uid)


def suspected_nodes(gang: Gang | None) -> set[str]:
    return {node for each in gang.status.suspicions for node in each.nodes} if gang else set()
