"""A pod's share of one chip, as its labels ask for it and its annotations book it."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Self

from pydantic import Field, ValidationError

from piton.api import names
from piton.api.base import Wire

SHARING_POLICY = "chip1-softShareDev"
ALL_CORES = 100
"""On a shared node, this many units of the resource are one chip."""
SHARE_KEYS = {
    "cores": names.SHARE_CORES,
    "memory": names.SHARE_MEMORY,
    "policy": names.SHARE_POLICY,
}


class SharePolicy(StrEnum):
    FIXED = "fixed-share"
    ELASTIC = "elastic"
    BEST_EFFORT = "best-effort"


class Share(Wire):
    cores: int = Field(ge=1, le=ALL_CORES)
    """Per cent of the AI cores' time."""
    memory: int = Field(ge=1, lt=2**31)
    """MiB of the chip's memory."""
    policy: SharePolicy

    @classmethod
    def read(cls, keys: Mapping[str, str]) -> Self | None:
        """None unless all three keys are there, and legal."""
        if names.SHARE_CORES not in keys:
            return None
        cores, memory, policy = (keys.get(key, "") for key in SHARE_KEYS.values())
        # Pydantic would take "50.0", which the device plugin does not.
        if not (cores + memory).isdigit():
            return None
        try:
            return cls.model_validate({"cores": cores, "memory": memory, "policy": policy})
        except ValidationError:
            return None

    def as_keys(self) -> dict[str, str]:
        return {key: str(getattr(self, field)) for field, key in SHARE_KEYS.items()}

    @property
    def fraction(self) -> float:
        """How much of a chip it counts as."""
        return self.cores / ALL_CORES
