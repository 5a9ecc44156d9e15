"""What the progress monitor has found out about one gang, for the gang's decision to act on."""

from collections.abc import Mapping
from typing import NamedTuple

from piton.api.gang import GangStatus
from piton.api.progress import Progress


def run_of(status: GangStatus) -> tuple[int, int]:
    """Changes whenever the gang's members do."""
    return status.attempt, status.replacements


class ProgressReport(NamedTuple):
    run: tuple[int, int]
    progress: Progress
    swept_at: float | None = None
    """When every pod was last read, and the hang confirmed."""
    last_lines: Mapping[str, str] = {}
    """By pod UID, the timestamp of its last line. The cache never holds a log's text."""
