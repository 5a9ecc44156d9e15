"""A node's record, in annotation `piton.sh/suspicion`, and the points that a Gang gives to it."""

from collections.abc import Iterable

from pydantic import Field, TypeAdapter, ValidationError

from piton.api.base import MicroTime, Wire
from piton.api.causes import Cause

ENTRIES_KEPT = 10
"""Of the points, and again of the faults."""


class Suspicion(Wire):
    """The one point of a crash or hang that no hardware fault explains."""

    incident: int
    attempt: int
    cause: Cause
    time: MicroTime
    nodes: tuple[str, ...]
    """They share the point."""
    rank: int | None = None
    """The rank that failed first, if one clearly did."""


class Entry(Wire):
    """A job's failure on the node or, if it names no job, a fault that the node reported."""

    time: MicroTime
    cause: Cause
    share: float = 0
    """How much of a point it counts for."""
    job: str | None = None
    job_uid: str | None = Field(None, alias="jobUID")
    attempt: int | None = None
    incident: int | None = None
    rank: int | None = None
    fault: str | None = None
    """Such as the chips and their codes."""
    ended_at: MicroTime | None = None
    """When the fault was seen to be gone."""


_RECORD = TypeAdapter(tuple[Entry, ...])


def read_record(text: str | None) -> tuple[Entry, ...]:
    """A record that cannot be read starts afresh: it only ever changes the order of nodes."""
    try:
        return _RECORD.validate_json(text) if text else ()
    except ValidationError:
        return ()


def record_text(entries: Iterable[Entry]) -> str | None:
    text = _RECORD.dump_json(tuple(entries), by_alias=True, exclude_defaults=True).decode()
    return None if text == "[]" else text
