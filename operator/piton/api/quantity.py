"""Kubernetes quantities, parsed exactly."""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, TypeVar

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

UNIT = 1000
"""Quantities are held in thousandths, the finest step that Kubernetes schedules by."""

Amount = Annotated[int | float, WithJsonSchema({"type": "number"})]
"""Of chips or other devices. It is whole, unless shares of chips are counted in it."""

_Key = TypeVar("_Key")
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", start=1)}
_DECIMAL = {
    letter: Fraction(1000) ** power
    for power, letter in enumerate(["n", "u", "m", "", *"kMGTPE"], start=-3)
}
_QUANTITY = re.compile(r"\+?(\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:[eE]([+-]?\d{1,2})|([a-zA-Z]{0,2}))")


@lru_cache(maxsize=4096)
def parse_quantity(text: str) -> int:
    if match := _QUANTITY.fullmatch(text):
        number, exponent, suffix = match.groups()
        scale = Fraction(10) ** int(exponent) if exponent else (_BINARY | _DECIMAL).get(suffix)
        if scale is not None:
            return math.ceil(Fraction(number) * scale * UNIT)
    raise ValueError(f"{text[:40]!r} is not a quantity; write it like 8, 500m or 16Gi")


def format_quantity(thousandths: int) -> str:
    if thousandths % UNIT:
        return f"{thousandths}m"
    whole = thousandths // UNIT
    for suffix, scale in reversed(_BINARY.items()):
        if whole and suffix != "Ki" and whole % scale == 0:
            return f"{whole // scale}{suffix}"
    return str(whole)


Quantity = Annotated[
    int,
    BeforeValidator(lambda value: parse_quantity(str(value))),
    PlainSerializer(format_quantity),
    WithJsonSchema({"x-kubernetes-int-or-string": True}),
]


class Tally(dict[_Key, float]):
    """Like a Counter, for amounts that may be fractions."""

    def __missing__(self, _: _Key) -> float:
        return 0

    def total(self) -> float:
        return tidy(sum(self.values()))


def tidy(amount: float) -> float:
    """A sum of shares, without the error that adding hundredths leaves. 8.0 becomes 8."""
    rounded = round(amount, 2)
    return int(rounded) if rounded % 1 == 0 else rounded
