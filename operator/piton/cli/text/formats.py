"""Short forms of times and of long lists of names."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import groupby

_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})")
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def duration(seconds: float) -> str:
    if round(seconds, 1) < 10:
        return f"{max(seconds, 0):.1f}s"
    whole = round(seconds)
    index = next(n for n, (_, size) in enumerate(_UNITS) if whole >= size)
    parts = []
    for unit, size in _UNITS[index : index + 2]:
        number, whole = divmod(whole, size)
        parts += [f"{number}{unit}"] if number else []
    return "".join(parts)


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S")


def chip_hours(hours: float) -> str:
    return f"{hours:,.{0 if hours >= 100 else 2}f}" if abs(hours) >= 0.005 or not hours else "<0.01"


def percent(share: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{int(share * 1000 + 1e-6) / 10:g}%"


def natural_order(name: str) -> list[tuple[str, int]]:
    """A sort key that puts npu-2 before npu-10."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d{0,9})", name)]


def ranges(numbers: Iterable[int]) -> str:
    """Write numbers in the form 0-3,7."""
    found = []
    for _, pairs in groupby(enumerate(sorted(set(numbers))), lambda each: each[1] - each[0]):
        run = [number for _, number in pairs]
        found.append(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]))
    return ",".join(found)


def folded(names: Iterable[str]) -> list[str]:
    """Join consecutive names, in the form npu-[0-3], npu-7."""
    found: list[tuple[str, str, str]] = []
    for name in sorted(set(names), key=natural_order):
        stem, digits = match.groups() if (match := _NUMBERED.fullmatch(name)) else (name, "")
        last_stem, first, last = found[-1] if found else ("", "", "")
        if last and (last_stem, f"{int(last) + 1:0{len(last)}}") == (stem, digits):
            found[-1] = stem, first, digits
        else:
            found.append((stem, digits, digits))
    return [stem + (first if first == last else f"[{first}-{last}]") for stem, first, last in found]
