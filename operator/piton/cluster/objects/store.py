"""The objects of one kind, fed from watches, lists and the replies to our own writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

from piton.api.base import Key, ObjectMeta


class Record(Protocol):
    @property
    def meta(self) -> ObjectMeta: ...


R = TypeVar("R", bound=Record)


class Store(Generic[R]):
    """Those three sources race, so the highest resourceVersion wins and the dead stay dead."""

    def __init__(self) -> None:
        self._records: dict[Key, R] = {}
        self._buried: set[str] = set()
        self._buried_earlier: set[str] = set()

    def get(self, key: Key) -> R | None:
        return self._records.get(key)

    def named(self, name: str) -> R | None:
        return self._records.get(Key("", name))

    def __iter__(self) -> Iterator[R]:
        return iter(self._records.values())

    def __len__(self) -> int:
        return len(self._records)

    def is_news(self, key: Key, uid: str, version: int) -> bool:
        if uid in self._buried or uid in self._buried_earlier:
            return False
        known = self._records.get(key)
        return known is None or known.meta.resource_version < version

    def put(self, record: R) -> R | None:
        """Return the record that this one replaces, which may be an earlier namesake."""
        old = self._records.get(record.meta.key)
        if old and old.meta.uid != record.meta.uid:
            self._buried.add(old.meta.uid)
        self._records[record.meta.key] = record
        return old

    def remove(self, key: Key, uid: str) -> R | None:
        self._buried.add(uid)
        known = self._records.get(key)
        return self._records.pop(key) if known and known.meta.uid == uid else None

    @contextmanager
    def supposing(self, record: R) -> Iterator[None]:
        """Hold a record that the API server does not, for a decision that nothing acts on."""
        key = record.meta.key
        real, self._records[key] = self._records.get(key), record
        try:
            yield
        finally:
            if real:
                self._records[key] = real
            else:
                del self._records[key]

    def age_burials(self) -> None:
        """No reply is two resyncs late, so older burials can be forgotten."""
        self._buried, self._buried_earlier = set(), self._buried
