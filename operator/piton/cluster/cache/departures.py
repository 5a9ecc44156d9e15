"""The pods that have lately given up their chips, and when. A standby keeps them too."""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple, Self

from piton.api.base import Key
from piton.cluster.objects.pod import Pod

# Kubernetes rounds its times down to the second.
ROUNDING_SECONDS = 0.5
_SURELY_LATE_SECONDS = 1.2
# Longer than a change of leader takes.
_KEPT_SECONDS = 120


class Departure(NamedTuple):
    chips: float
    bound_at: float | None
    left_at: float | None
    """None for a pod that was removed before it had ended."""
    noticed_at: float

    @classmethod
    def of(cls, pod: Pod, now: float) -> Self:
        left_at = now if pod.ended else None
        if pod.ended_at and pod.ended_at + _SURELY_LATE_SECONDS < now:
            left_at = pod.ended_at + ROUNDING_SECONDS
        return cls(pod.requirements.units, pod.bound_at, left_at, now)


class Departures:
    def __init__(self) -> None:
        self._by_group: dict[Key, dict[str, Departure]] = {}
        self._order: deque[tuple[float, Key, str]] = deque()

    def of_group(self, key: Key) -> Mapping[str, Departure]:
        """By the pod's UID."""
        return self._by_group.get(key, {})

    def note(self, pod: Pod, now: float) -> None:
        while self._order and self._order[0][0] < now - _KEPT_SECONDS:
            _, key, uid = self._order.popleft()
            del self._by_group[key][uid]
            if not self._by_group[key]:
                del self._by_group[key]
        if pod.group and pod.requirements.units and pod.uid not in self.of_group(pod.group):
            self._by_group.setdefault(pod.group, {})[pod.uid] = Departure.of(pod, now)
            self._order.append((now, pod.group, pod.uid))
