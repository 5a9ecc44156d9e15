"""Finds unknown fields and wrong types, which the API server refuses before Piton sees them."""

import json
from collections.abc import Iterator
from typing import Any

from piton.api.base import Json
from piton.api.paths import Path, Remark
from piton.cluster.wording import nearest, quoted

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "object": ((dict,), "a map"),
    "array": ((list,), "a list"),
    "string": ((str,), "text"),
    "boolean": ((bool,), "true or false"),
    "integer": ((int,), "a whole number"),
    "int-or-string": ((int, str), "a whole number or text"),
    "quantity": ((int, float, str), "a quantity"),
}
# The API server does not hold a custom resource to format int32.
_MAX_BITS = 63


def schema_errors(value: Any, schema: Json, path: Path) -> Iterator[Remark]:
    """`schema` is OpenAPI, as in a CRD. A null counts as absent."""
    kind = "int-or-string" if "x-kubernetes-int-or-string" in schema else schema.get("type")
    if not kind:
        return
    types, wanted = _TYPES[kind]
    if type(value) not in types:
        found = f"{_name(path)} is {_describe(value)}, and must be {wanted}."
        yield Remark(path, found + _fix(value, kind))
    elif kind == "integer" and value.bit_length() > _MAX_BITS:
        yield Remark(path, f"{_name(path)} is too large. Use a smaller number.")
    elif kind == "array":
        for index, item in enumerate(value):
            yield from schema_errors(item, schema["items"], (*path, index))
    elif kind == "object" and "x-kubernetes-preserve-unknown-fields" not in schema:
        yield from _fields(without_nulls(value), schema, path)


def without_nulls(value: Json) -> Json:
    return {key: each for key, each in value.items() if each is not None}


def _fields(value: Json, schema: Json, path: Path) -> Iterator[Remark]:
    known, misspelt = schema.get("properties", {}), set()
    for key, each in value.items():
        if field := known.get(key) or schema.get("additionalProperties"):
            yield from schema_errors(each, field, (*path, key))
        else:
            misspelt.add(near := nearest(key, known, 0.75))
            fix = f"Did you mean {near}?" if near else "Check its indentation, or remove it."
            yield Remark((*path, key), f"{_name(path)} has no field {quoted(key)}. {fix}")
    for key in schema.get("required", ()):
        if key not in value and key not in misspelt:
            yield Remark((*path, key), f"{_name(path)} lacks {key}. Add it.")


def _name(path: Path) -> str:
    if not path:
        return "An AscendJob"
    return f"{_name(path[:-1])}[{path[-1]}]" if isinstance(path[-1], int) else path[-1][:64]


def _describe(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a map" if isinstance(value, dict) else "a list"
    if isinstance(value, str):
        return f"the text {quoted(value)}"
    noun = "the boolean" if isinstance(value, bool) else "the number"
    return "empty" if value is None else f"{noun} {json.dumps(value)[:32]}"


def _fix(value: Any, kind: str) -> str:
    if kind == "string" and isinstance(value, bool):
        return " Put it in quotes: YAML reads a bare on, off, yes or no as a boolean."
    if kind == "string" and isinstance(value, int | float):
        return " Put it in quotes."
    if isinstance(value, str) and (value.isdigit() or value in ("true", "false")):
        return " Remove the quotes." if kind in ("integer", "boolean") else ""
    return ' Begin each item with "- ".' if kind == "array" else ""
