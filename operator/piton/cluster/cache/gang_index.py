"""All Gangs, and which of them matter to other gangs, so that a cycle need not read the rest."""

from piton.api.base import Key
from piton.api.gang import GangStatus
from piton.cluster.objects.records import Gang
from piton.cluster.objects.store import Store


def is_active(status: GangStatus) -> bool:
    """False for a gang that has ended, or that only waits: it holds nothing and is owed nothing."""
    favoured = status.earmarks or status.open_incident or status.rolling or status.vacated_at
    holds = not status.is_unplaced or status.claims or status.leftovers
    return not status.is_over and bool(favoured or holds)


class GangIndex(Store[Gang]):
    def __init__(self) -> None:
        super().__init__()
        self.active: set[Key] = set()

    def put(self, record: Gang) -> Gang | None:
        (self.active.add if is_active(record.status) else self.active.discard)(record.meta.key)
        return super().put(record)

    def remove(self, key: Key, uid: str) -> Gang | None:
        if old := super().remove(key, uid):
            self.active.discard(key)
        return old
