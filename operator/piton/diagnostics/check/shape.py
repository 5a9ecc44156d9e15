"""Finds unknown fields and wrong types, which the API server refuses before Piton sees them."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from piton.api.base import Json
from piton.api.codes import Code
from piton.api.paths import Path, Remark
from piton.cluster.wording import nearest, quoted

SchemaOf = Callable[[str], Json]
"""Gives the schema of a type of Kubernetes' own, such as V1PodSpec, in the form that a CRD has."""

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
_DIGITS = re.compile("[0-9]{1,18}")
# No field takes this, so whatever rests on a number that cannot be read is left unjudged.
_NO_NUMBER = -1


@dataclass
class Mender:
    """Notes each error of shape, and guesses what was meant, so that checking can go on."""

    subject: str
    """How a message names the whole object."""
    errors: list[Remark] = field(default_factory=list)
    _lost: set[Path] = field(default_factory=set)

    def mend(self, value: Any, schema: Json, path: Path = ()) -> Any:
        """`schema` is OpenAPI, as in a CRD. A null counts as absent."""
        if not (kind := _type_of(schema)):
            return value
        types, wanted = _TYPES[kind]
        if type(value) not in types:
            found = f"{self._name(path)} is {_describe(value)}, and must be {wanted}."
            self.errors.append(Remark(path, found + _fix(value, kind), Code.WRONG_TYPE))
            return self._retyped(value, kind, path)
        if kind == "integer" and value.bit_length() > _MAX_BITS:
            text = f"{self._name(path)} is too large. Use a smaller number."
            self.errors.append(Remark(path, text, Code.WRONG_TYPE))
            return self._retyped(None, kind, path)
        if kind == "array":
            return [self.mend(each, schema["items"], (*path, n)) for n, each in enumerate(value)]
        if kind == "object" and "x-kubernetes-preserve-unknown-fields" not in schema:
            if _type_of(schema.get("additionalProperties", {})) == "string":
                # A label with no value is stored with an empty one.
                value = {key: "" if each is None else each for key, each in value.items()}
            return without_nulls(self._fields(without_nulls(value), schema, path))
        return value

    def lose(self, path: Path) -> None:
        """Nothing more is to be said of this field, or of those in it."""
        self._lost.add(path)

    def independent(self, remarks: Iterable[Remark]) -> list[Remark]:
        """Leave out those that only follow from a lost field."""
        return [
            each
            for each in remarks
            if not any(each.path[:n] in self._lost for n in range(len(each.path) + 1))
        ]

    def _retyped(self, value: Any, kind: str, path: Path) -> Any:
        if kind == "string" and type(value) in (int, float):
            return str(value)
        if kind == "integer" and isinstance(value, str) and _DIGITS.fullmatch(value):
            return int(value)
        self.lose(path)
        if kind == "string" and isinstance(value, bool):
            return json.dumps(value)
        if kind == "object" and path and isinstance(path[-1], int):
            # The later items keep their numbers.
            return {}
        return _NO_NUMBER if kind == "integer" else None

    def _fields(self, value: Json, schema: Json, path: Path) -> Json:
        known, mended, misspelt = schema.get("properties", {}), {}, set()
        for key, each in value.items():
            if own := known.get(key) or schema.get("additionalProperties"):
                mended[key] = self.mend(each, own, (*path, key))
                continue
            misspelt.add(near := nearest(key, known, 0.75))
            fix = f"Did you mean {near}?" if near else "Check its indentation, or remove it."
            text = f"{self._name(path)} has no field {quoted(key)}. {fix}"
            self.errors.append(Remark((*path, key), text, Code.UNKNOWN_FIELD))
            if near and near not in value:
                if (kind := _type_of(known[near])) and type(each) in _TYPES[kind][0]:
                    mended[near] = self.mend(each, known[near], (*path, near))
                else:
                    self.lose((*path, near))
        for key in schema.get("required", ()):
            if key not in value and key not in misspelt:
                text = f"{self._name(path)} lacks {key}. Add it."
                self.errors.append(Remark((*path, key), text, Code.MISSING_FIELD))
                self.lose((*path, key))
        return mended

    def _name(self, path: Path) -> str:
        if not path:
            return self.subject
        last = path[-1]
        return f"{self._name(path[:-1])}[{last}]" if isinstance(last, int) else last[:64]


def _type_of(schema: Json) -> str | None:
    return "int-or-string" if "x-kubernetes-int-or-string" in schema else schema.get("type")


def without_nulls(value: Json) -> Json:
    return {key: each for key, each in value.items() if each is not None}


def object_schema(own: Json, schema_of: SchemaOf) -> Json:
    """A kind's schema, with the fields that every object has."""
    unread = {name: {"description": "unread"} for name in ("apiVersion", "kind", "status")}
    return own | {
        "properties": own["properties"] | unread | {"metadata": schema_of("V1ObjectMeta")}
    }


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
