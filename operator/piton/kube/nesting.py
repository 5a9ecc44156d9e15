"""The API server stores JSON nested 10,000 deep. Python's parser gives up near 1,000.

One such object would end every list and watch of its kind, so what is too deep is cut off.
"""

import re
from typing import Any

from pydantic_core import SchemaValidator, core_schema, from_json

# Fewer than the 200 levels that pydantic's parser reads, and more than a valid job may have.
_LEVELS_KEPT = 150
_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}]')


def _only(**fields: core_schema.CoreSchema) -> core_schema.CoreSchema:
    optional = {name: core_schema.typed_dict_field(each) for name, each in fields.items()}
    return core_schema.typed_dict_schema(optional, total=False)


_TEXT = core_schema.str_schema()
_VERSION = _only(metadata=_only(name=_TEXT, namespace=_TEXT, uid=_TEXT, resourceVersion=_TEXT))
_ITEMS = core_schema.nullable_schema(core_schema.list_schema(_VERSION))
_VERSIONS = SchemaValidator(_only(metadata=core_schema.dict_schema(), items=_ITEMS))


def versions_in(page: bytes) -> Any:
    """A list's page with only names and versions. No Python object is made of the rest."""
    try:
        return _VERSIONS.validate_json(page)
    except ValueError:
        return _VERSIONS.validate_json(_cut(page))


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
