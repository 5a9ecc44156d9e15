"""Checks the values of the labels and annotations that Piton reads on an external workload."""

from collections.abc import Iterator

from piton.api.base import Json
from piton.api.paths import Path, Remark
from piton.api.settings import Settings
from piton.workloads.ascendjob.advice import value_warnings
from piton.workloads.chip_request import ChipRequest


def remarks(written: Json, settings: Settings) -> Iterator[Remark]:
    """Check the object and each pod template in it, if Piton is to place its pods."""
    places = list(_with_specs(written, ()))
    if all(each["spec"].get("schedulerName") != settings.scheduler_name for _, each in places):
        return
    for path, each in places:
        meta = each.get("metadata")
        labels, annotations = (_string_values(meta, field) for field in ("labels", "annotations"))
        for remark in value_warnings(ChipRequest(labels, annotations, (), settings)):
            yield remark._replace(path=(*path, *remark.path))


def _with_specs(value: object, path: Path) -> Iterator[tuple[Path, Json]]:
    """Find every map that has a `spec`, as each kind keeps its templates in a different place."""
    if isinstance(value, list):
        for index, each in enumerate(value):
            yield from _with_specs(each, (*path, index))
    elif isinstance(value, dict):
        if isinstance(value.get("spec"), dict):
            yield path, value
        for key, each in value.items():
            yield from _with_specs(each, (*path, key))


def _string_values(meta: object, field: str) -> dict[str, str]:
    found = meta.get(field) if isinstance(meta, dict) else None
    pairs = found.items() if isinstance(found, dict) else ()
    return {key: value for key, value in pairs if isinstance(value, str)}
