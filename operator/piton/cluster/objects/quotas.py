"""ResourceQuotas, by namespace."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from piton.api.base import Json, Key, ObjectMeta
from piton.api.quantity import parse_quantity
from piton.cluster.objects.records import meta_of
from piton.cluster.objects.store import Store, discard


@dataclass(frozen=True)
class Quota:
    meta: ObjectMeta
    hard: dict[str, int]
    used: dict[str, int]
    scoped: bool
    """The quota counts only some of the namespace's pods."""

    @classmethod
    def parse(cls, raw: Json) -> Self:
        spec, status = raw.get("spec") or {}, raw.get("status") or {}
        # The API server enforces the status, which trails the spec.
        hard, used = (
            {name: parse_quantity(str(amount)) for name, amount in amounts.items()}
            for amounts in (status.get("hard") or spec.get("hard") or {}, status.get("used") or {})
        )
        return cls(meta_of(raw), hard, used, bool(spec.get("scopes") or spec.get("scopeSelector")))

    def is_roomier_than(self, old: "Quota") -> bool:
        fell = any(self.used.get(name, 0) < amount for name, amount in old.used.items())
        return fell or self.hard != old.hard


class Quotas(Store[Quota]):
    def __init__(self) -> None:
        super().__init__()
        self._by_namespace: dict[str, dict[str, Quota]] = {}

    def of_namespace(self, namespace: str) -> Collection[Quota]:
        return self._by_namespace.get(namespace, {}).values()

    def put(self, record: Quota) -> Quota | None:
        self._by_namespace.setdefault(record.meta.namespace, {})[record.meta.name] = record
        return super().put(record)

    def remove(self, key: Key, uid: str) -> Quota | None:
        if old := super().remove(key, uid):
            discard(self._by_namespace, key.namespace, key.name)
        return old
