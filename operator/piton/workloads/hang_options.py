"""What a job's keys say about noticing that it hangs."""

from collections.abc import Mapping
from typing import NamedTuple

from piton.api import names
from piton.api.progress import OnHang
from piton.api.settings import Settings
from piton.api.text import whole_number

LEAST_HANG_SECONDS, LONGEST_TEXT = 60, 200
_USUAL_PAUSE_TEXT = "checkpoint"


class HangOptions(NamedTuple):
    on_hang: OnHang
    hang_seconds: int | None
    pause_seconds: int
    progress_text: str
    pause_text: str
    """In lower case. Empty if no line begins a pause."""

    @classmethod
    def read(cls, keys: Mapping[str, str], settings: Settings, *, may_idle: bool) -> "HangOptions":
        """A workload that `may_idle`, such as a server, would look hung while it waits."""
        # A typo must not fall back on a cluster's default of restart.
        chosen = next((each for each in OnHang if each == keys.get(names.ON_HANG)), OnHang.WARN)
        default = OnHang.IGNORE if may_idle else settings.default_on_hang
        seconds = whole_number(keys.get(names.HANG_SECONDS, ""))
        pause = whole_number(keys.get(names.PAUSE_SECONDS, ""))
        return cls(
            on_hang=chosen if names.ON_HANG in keys else default,
            hang_seconds=max(seconds, LEAST_HANG_SECONDS) if seconds else None,
            pause_seconds=pause or settings.hang_pause_seconds,
            progress_text=_line(keys.get(names.PROGRESS_TEXT), "")
            if settings.read_pod_logs
            else "",
            pause_text=_line(keys.get(names.PAUSE_TEXT), _USUAL_PAUSE_TEXT).lower(),
        )


def _line(written: str | None, default: str) -> str:
    """A YAML block ends with a newline that its author does not mean."""
    text = default if written is None else written.strip("\n")
    return default if "\n" in text or len(text) > LONGEST_TEXT else text
