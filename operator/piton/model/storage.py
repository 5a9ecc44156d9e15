"""Volume claims, volumes, storage classes and each node's limits on attachments."""

from collections.abc import Callable
from typing import Any

from piton.api import resources
from piton.api.base import Json
from piton.api.resources import Resource
from piton.model.records import Namespace
from piton.model.store import Store


class Storage:
    def __init__(self) -> None:
        self.shelves: dict[Resource, tuple[Store[Any], Callable[[Json], Any]]] = {
            resource: (Store(), Namespace.parse)
            for resource in (
                resources.VOLUME_CLAIM,
                resources.VOLUME,
                resources.STORAGE_CLASS,
                resources.CSI_NODE,
            )
        }
