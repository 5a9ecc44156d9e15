"""ReplicaSets, StatefulSets and batch Jobs, which decide the size of their pods' gang."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from piton.api import names
from piton.api.base import Json, Key, ObjectMeta
from piton.api.core import SetSpec
from piton.api.text import whole_number
from piton.cluster.objects.records import meta_of
from piton.cluster.objects.store import Store, discard


@dataclass(frozen=True)
class PodSet:
    meta: ObjectMeta
    replicas: int
    one_at_a_time: bool
    """The controller creates the next pod only when the last one is Ready."""

    @classmethod
    def parse(cls, raw: Json) -> Self:
        spec = SetSpec.model_validate(raw.get("spec") or {})
        return cls(meta_of(raw), spec.replicas, spec.pod_management_policy == "OrderedReady")

    @property
    def group(self) -> Key:
        """The PodGroup that its pods join if they name none."""
        return Key(self.meta.namespace, names.AUTOMATIC_GROUP_PREFIX + self.meta.uid)

    @property
    def revision(self) -> int:
        return whole_number(self.meta.annotations.get(names.DEPLOYMENT_REVISION, "")) or 0


class PodSets(Store[PodSet]):
    def __init__(self) -> None:
        super().__init__()
        self._by_owner: dict[str, dict[str, PodSet]] = {}

    def revisions_of(self, replica_set: PodSet) -> Collection[PodSet]:
        """All ReplicaSets of the Deployment that this one belongs to."""
        owner = replica_set.meta.controller
        return self._by_owner.get(owner.uid, {}).values() if owner else ()

    def put(self, record: PodSet) -> PodSet | None:
        self._unindex(old := super().put(record))
        if (owner := record.meta.controller) and record.revision:
            self._by_owner.setdefault(owner.uid, {})[record.meta.uid] = record
        return old

    def remove(self, key: Key, uid: str) -> PodSet | None:
        self._unindex(old := super().remove(key, uid))
        return old

    def _unindex(self, old: PodSet | None) -> None:
        if old and (owner := old.meta.controller):
            discard(self._by_owner, owner.uid, old.meta.uid)


@dataclass(frozen=True)
class BatchJob:
    meta: ObjectMeta
    parallelism: int

    @classmethod
    def parse(cls, raw: Json) -> Self:
        spec = raw.get("spec") or {}
        sizes = (spec.get("parallelism"), spec.get("completions"))
        meta = meta_of(raw)
        return cls(meta.changed(labels={}), min((n for n in sizes if n is not None), default=1))
