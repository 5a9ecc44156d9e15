"""Running sums of chip time for Prometheus, since this replica began to lead."""

from dataclasses import dataclass

from piton.api.accounting import JobRecordStatus
from piton.api.quantity import tidy
from piton.cluster.cache.cluster_cache import ClusterCache

_Account = tuple[str, ...]
"""A namespace, a queue and a resource."""


@dataclass
class _Meter:
    since: float
    chips: float = 0
    used: float = 0
    lost: float = 0
    most_lost: float = 0
    """A loss can be taken back, but a counter must never go down."""

    def add(self, chips: float, now: float) -> None:
        self.used += self.chips * max(now - self.since, 0)
        self.since, self.chips = max(now, self.since), tidy(self.chips + chips)


class Meters:
    def __init__(self, cache: ClusterCache) -> None:
        self._cache = cache
        self._meters: dict[_Account, _Meter] = {}
        self._holding: dict[str, tuple[_Meter, float]] = {}
        """By the Gang's UID."""

    def note(self, namespace: str, old: JobRecordStatus, new: JobRecordStatus, now: float) -> None:
        if held := self._holding.pop(new.gang_uid, None):
            held[0].add(-held[1], now)
        if not (new.resource and new.nodes):
            return
        if (account := (namespace, new.account, new.resource)) not in self._meters:
            self._forget_deleted_namespaces()
        meter = self._meters.setdefault(account, _Meter(now))
        meter.add(new.chips_held, now)
        meter.lost += sum(new.total.lost.values()) - sum(old.total.lost.values())
        meter.most_lost = max(meter.most_lost, meter.lost)
        if new.chips_held:
            self._holding[new.gang_uid] = meter, new.chips_held

    def read(self, now: float) -> tuple[dict[_Account, float], dict[_Account, float]]:
        """The chip-seconds used, and those lost."""
        for meter in self._meters.values():
            meter.add(0, now)
        meters = self._meters.items()
        return {key: each.used for key, each in meters}, {k: each.most_lost for k, each in meters}

    def _forget_deleted_namespaces(self) -> None:
        exists = self._cache.namespaces.named
        self._meters = {key: m for key, m in self._meters.items() if m.chips or exists(key[0])}
