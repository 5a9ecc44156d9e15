"""The objects of one kind, fed from watches, lists and the replies to our own writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

from piton.api.base import Key, ObjectMeta


class Record(Protocol):
    @property
    def meta(self) -> ObjectMeta: ...


R = TypeVar("R", bound=Record)
_K = TypeVar("_K")
_V = TypeVar("_V")


class Store(Generic[R]):
    """The sources race, so the highest resourceVersion wins, and a deleted UID never returns."""

    def __init__(self) -> None:
        self._records: dict[Key, R] = {}
        self._tombstones: set[str] = set()
        self._old_tombstones: set[str] = set()

    def get(self, key: Key) -> R | None:
        return self._records.get(key)

    def named(self, name: str) -> R | None:
        return self._records.get(Key("", name))

    def __iter__(self) -> Iterator[R]:
        return iter(self._records.values())

    def __len__(self) -> int:
        return len(self._records)

    def is_news(self, key: Key, uid: str, version: int) -> bool:
        if uid in self._tombstones or uid in self._old_tombstones:
            return False
        known = self._records.get(key)
        return known is None or known.meta.resource_version < version

    def put(self, record: R) -> R | None:
        """Return the record that this one replaces, which may be another object of that name."""
        old = self._records.get(record.meta.key)
        if old and old.meta.uid != record.meta.uid:
            self._tombstones.add(old.meta.uid)
        self._records[record.meta.key] = record
        return old

    def remove(self, key: Key, uid: str) -> R | None:
        self._tombstones.add(uid)
        known = self._records.get(key)
        return self._records.pop(key) if known and known.meta.uid == uid else None

    @contextmanager
    def supposing(self, record: R) -> Iterator[None]:
        """Hold a record that the API server does not have, for a simulated decision."""
        key = record.meta.key
        real, self._records[key] = self._records.get(key), record
        try:
            yield
        finally:
            if real:
                self._records[key] = real
            else:
                del self._records[key]

    def expire_tombstones(self) -> None:
        """Called on each resync. No reply is two resyncs late, so older tombstones can go."""
        self._tombstones, self._old_tombstones = set(), self._tombstones


def discard(index: dict[_K, dict[str, _V]], bucket: _K, item: str) -> None:
    """Remove an item from a two-level index, and its bucket too if that is left empty."""
    if bucket in index:
        index[bucket].pop(item, None)
        if not index[bucket]:
            del index[bucket]
