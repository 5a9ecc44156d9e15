"""Durations and instants as people write them in annotations. None means unreadable."""

import re
from datetime import datetime

_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = rf"([0-9]{{1,9}}(?:\.[0-9]{{1,9}})?)({'|'.join(_SECONDS)})"
_CENTURY_SECONDS = 100 * 365 * 24 * 3600


def parse_duration(text: str) -> float | None:
    """Seconds, from a duration as Go writes it, like 1h30m."""
    if not re.fullmatch(f"(?:{_PART}){{1,6}}", text):
        return 0 if text == "0" else None
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))


def parse_long_duration(text: str) -> float | None:
    """It may begin with days, like 2d12h."""
    hours = re.sub(r"^([0-9]{1,7}(?:\.[0-9]+)?)d", lambda m: f"{float(m[1]) * 24:f}h", text)
    return parse_duration(hours)


def parse_time_limit(text: str) -> float | None:
    """People write 99999999h for "never", and no date could hold its end."""
    return min(parse_long_duration(text) or 0, _CENTURY_SECONDS) or None


def format_duration(seconds: float) -> str:
    """As `parse_duration` reads it."""
    minutes, rest = divmod(seconds, 60)
    parts = zip((*divmod(minutes, 60), round(rest, 3)), "hms", strict=True)
    return "".join(f"{number:.12g}{unit}" for number, unit in parts if number) or "0s"


def parse_instant(text: str) -> float | None:
    """Unix seconds, from a time in RFC 3339, which requires a zone."""
    try:
        instant = datetime.fromisoformat(text)
    except ValueError:
        return None
    return instant.timestamp() if instant.tzinfo else None
