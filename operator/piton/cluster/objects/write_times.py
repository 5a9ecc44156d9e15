"""When part of an object was last written, by the API server's clock."""

from collections.abc import Callable

from piton.api.base import Json, parse_time


def last_write(raw: Json, counts: Callable[[Json], bool]) -> float | None:
    """`counts` picks among the entries of its managedFields."""
    writers = filter(counts, raw["metadata"].get("managedFields", ()))
    times = (parse_time(each.get("time")) for each in writers)
    return max((time for time in times if isinstance(time, float)), default=None)
