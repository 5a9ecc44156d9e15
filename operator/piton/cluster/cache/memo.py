"""Typed storage for derived values, whose types belong to the packages above this one."""

from collections import defaultdict
from collections.abc import Callable
from typing import Generic, TypeVar, TypeVarTuple, cast

_K = TypeVar("_K")
_V = TypeVar("_V")
_Args = TypeVarTuple("_Args")


class Memo(Generic[_K, _V]):
    """Names one table in a `Memos`, and gives the types of its keys and values."""


class Memos:
    """Derived values that go out of date together."""

    def __init__(self) -> None:
        self._tables: defaultdict[object, dict[object, object]] = defaultdict(dict)

    def __getitem__(self, memo: Memo[_K, _V]) -> dict[_K, _V]:
        return cast("dict[_K, _V]", self._tables[memo])

    def call(self, derive: Callable[[_K, *_Args], _V], source: _K, *args: *_Args) -> _V:
        """`derive(source, *args)`, remembered by the function and `args`, whatever the source."""
        if args not in (known := self._tables[derive]):
            known[args] = derive(source, *args)
        return cast(_V, known[args])

    def forget(self, key: object) -> None:
        """Drop this key from every `Memo`. What `call` has remembered goes only with `clear`."""
        for table in self._tables.values():
            table.pop(key, None)

    def clear(self) -> None:
        self._tables.clear()
