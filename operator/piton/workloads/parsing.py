"""Parses what a user wrote around its bad values, so that they hide no other mistake."""

from typing import Any, TypeVar

from pydantic import ValidationError

from piton.api import paths
from piton.api.base import Json, Wire, problem_text
from piton.api.codes import Code
from piton.api.paths import Path, Remark
from piton.api.reasons import Reason
from piton.cluster.wording import MOST_HINTS

_W = TypeVar("_W", bound=Wire)


def parse_around_errors(
    model: type[_W], written: Json, root: Path, code: Code | Reason
) -> tuple[_W | None, Json, list[Remark]]:
    """Also returns what it parsed. The model is None if it cannot do without a bad value."""
    try:
        return model.model_validate(written), written, []
    except ValidationError as error:
        problems = error.errors(include_url=False)[:MOST_HINTS]
    errors = [
        Remark((*root, *each["loc"]), problem_text(each, paths.dotted(root)) + ".", code)
        for each in problems
    ]
    for each in problems:
        written = _without(written, each["loc"])
    try:
        return model.model_validate(written), written, errors
    except ValidationError:
        return None, written, errors


def _without(value: Any, path: Path) -> Any:
    """An item of a list stays, as the paths of the later ones count on it."""
    if path and isinstance(value, list) and isinstance(index := path[0], int):
        return [*value[:index], _without(value[index], path[1:]), *value[index + 1 :]]
    if not (path and isinstance(value, dict) and path[0] in value):
        return value
    if len(path) > 1:
        return value | {path[0]: _without(value[path[0]], path[1:])}
    return {key: each for key, each in value.items() if key != path[0]}
