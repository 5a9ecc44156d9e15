"""Paths to the fields of a manifest, so that a message can point to the line."""

import re
from typing import NamedTuple

from piton.api.codes import Code
from piton.api.reasons import Reason

Path = tuple[str | int, ...]

ROLES: Path = ("spec", "replicaSpecs")
RUN_POLICY: Path = ("spec", "runPolicy")
MIN_AVAILABLE: Path = (*RUN_POLICY, "schedulingPolicy", "minAvailable")
_LONGEST_STEP = 64


class Remark(NamedTuple):
    path: Path
    text: str
    """A complete message, which names the field and says what would help."""
    code: Code | Reason


def label(key: str, owner: Path = ()) -> Path:
    return *owner, "metadata", "labels", key


def annotation(key: str, owner: Path = ()) -> Path:
    return *owner, "metadata", "annotations", key


def template(role: str) -> Path:
    return *ROLES, role, "template"


def dotted(path: Path) -> str:
    """Such as `spec.containers[0].name`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:_LONGEST_STEP]}" for step in path)
    return re.sub(r"^\.", "", "".join(steps))
