"""Typed storage for derived values, whose types belong to the packages above this one."""

from collections import defaultdict
from collections.abc import Callable
from typing import Generic, TypeVar, TypeVarTuple, cast

_K = TypeVar("_K")
_V = TypeVar("_V")
_About = TypeVarTuple("_About")


class Memo(Generic[_K, _V]):
    """Names one table in a `Memos`, and gives the types of its keys and values."""


class Memos:
    """Derived values that go out of date together."""

    def __init__(self) -> None:
        self._tables: defaultdict[object, dict[object, object]] = defaultdict(dict)

    def __getitem__(self, memo: Memo[_K, _V]) -> dict[_K, _V]:
        return cast("dict[_K, _V]", self._tables[memo])

    def call(self, derive: Callable[[_K, *_About], _V], source: _K, *about: *_About) -> _V:
        """`derive(source, *about)`, remembered by the function and `about`."""
        if about not in (known := self._tables[derive]):
            known[about] = derive(source, *about)
        return cast(_V, known[about])

    def forget(self, key: object) -> None:
        for table in self._tables.values():
            table.pop(key, None)

    def clear(self) -> None:
        self._tables.clear()
