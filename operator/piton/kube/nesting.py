"""The API server stores JSON nested 10,000 deep. Python's parser gives up near 1,000.

One such object would end every list and watch of its kind, so what is too deep is cut off.
"""

import re
from typing import Any

from pydantic_core import from_json

# Fewer than the 200 levels that pydantic's parser reads, and more than a valid job may have.
_LEVELS_KEPT = 150
_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}]')


def parsed(payload: bytes) -> Any:
    try:
        return from_json(payload)
    except ValueError:
        return from_json(_cut(payload))


def _cut(payload: bytes) -> bytes:
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(payload):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == _LEVELS_KEPT + 1:
                kept.append(payload[start : token.start()] + b"null")
        elif token[0] in (b"]", b"}"):
            depth -= 1
            if depth == _LEVELS_KEPT:
                start = token.end()
    return b"".join(kept) + payload[start:]
