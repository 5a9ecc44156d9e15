"""The fields of Kubernetes' own types, read from the client library's models."""

import re
from functools import cache
from types import SimpleNamespace
from typing import Any

from kubernetes_asyncio import client

from piton.api.base import Json

_PLAIN = {"str": "string", "int": "integer", "bool": "boolean", "datetime": "string"}
# The models type these as strings, but the API server accepts numbers too.
_QUANTITIES = ("limits", "requests", "overhead", "sizeLimit", "divisor")
_CONTAINER = re.compile(r"(list|dict)[\[(](?:str, )?(.*)[\])]", re.IGNORECASE)


@cache
def schema_of(type_name: str, *, is_quantity: bool = False) -> Json:
    """The schema of a type such as V1PodSpec, written as in a CRD."""
    if found := _CONTAINER.fullmatch(type_name):
        inner = schema_of(found[2], is_quantity=is_quantity)
        if found[1].lower() == "list":
            return {"type": "array", "items": inner}
        return {"type": "object", "additionalProperties": inner}
    if type_name in _PLAIN:
        return {"type": "quantity" if is_quantity else _PLAIN[type_name]}
    if not (model := getattr(client, type_name, None)):
        return {"description": "anything"}
    fields = model.attribute_map.items()
    return {
        "type": "object",
        "properties": {
            key: schema_of(model.openapi_types[name], is_quantity=key in _QUANTITIES)
            for name, key in fields
        },
        "required": [key for name, key in fields if _is_required(model, name)],
    }


def _is_required(model: Any, name: str) -> bool:
    """A model shows that a field is required only by refusing None for it."""
    blank = model.__new__(model)
    blank.local_vars_configuration = SimpleNamespace(client_side_validation=True)
    try:
        setattr(blank, name, None)
    except ValueError:
        return True
    return False
