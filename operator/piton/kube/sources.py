"""What each watch and its lists cover: a whole kind, or for ConfigMaps a part of one."""

from collections.abc import Iterable
from typing import NamedTuple

from piton.api import names
from piton.api.base import Key
from piton.api.resources import CONFIG_MAP, Resource

_FIXED = (names.ISOLATED_CHIPS, names.SWITCH_MAP, names.SWITCH_SHARING, names.FAULT_SUMMARY)
SYSTEM_NAMESPACES = sorted(
    {names.DEVICE_INFO_NAMESPACE, names.MINDX_NAMESPACE, *(key.namespace for key in _FIXED)}
)
"""Their ConfigMaps are watched whole, so that a fault report needs no second call."""


class Source(NamedTuple):
    resource: Resource
    namespace: str = ""
    only_metadata: bool = False
    """It covers what is outside the system namespaces, and gives only names and versions."""

    def __str__(self) -> str:
        return self.resource.plural + (f" in {self.namespace}" if self.namespace else "")

    @property
    def path(self) -> str:
        return self.resource.path(self.namespace)

    @property
    def params(self) -> dict[str, str]:
        others = ",".join(f"metadata.namespace!={each}" for each in SYSTEM_NAMESPACES)
        return {"fieldSelector": others} if self.only_metadata else {}

    def covers(self, key: Key) -> bool:
        if self.only_metadata:
            return key.namespace not in SYSTEM_NAMESPACES
        return self.namespace in ("", key.namespace)


# A field selector cannot say "or", so each namespace takes a watch.
_CONFIG_MAPS = (
    *(Source(CONFIG_MAP, namespace) for namespace in SYSTEM_NAMESPACES),
    Source(CONFIG_MAP, only_metadata=True),
)


def sources_of(kinds: Iterable[Resource]) -> list[Source]:
    return [s for kind in kinds for s in (_CONFIG_MAPS if kind == CONFIG_MAP else [Source(kind)])]
