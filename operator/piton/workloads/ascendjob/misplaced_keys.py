"""Labels and annotations that look like Piton's, but are misspelt or stand in the wrong place."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from piton.api import names
from piton.api.base import ObjectMeta
from piton.api.codes import Code
from piton.api.core import TemplateMeta
from piton.api.paths import Path, Remark
from piton.cluster.wording import MOST_HINTS, NEAR_KEY, nearest
from piton.workloads import options
from piton.workloads.chip_request import ChipRequest

Metadata = ObjectMeta | TemplateMeta
_ONLY_ON_THE_JOB = (names.PROCESS_RECOVER_ENABLE, names.RECOVER_STRATEGY)


class _Place(NamedTuple):
    field: str
    noun: str
    with_article: str
    keys: tuple[str, ...]


_LABELS = _Place("labels", "Label", "a label", (*options.LABELS, names.PROCESS_RECOVER_ENABLE))
_ANNOTATIONS = _Place(
    "annotations", "Annotation", "an annotation", (*options.ANNOTATIONS, names.RECOVER_STRATEGY)
)
_KEYS = (*_LABELS.keys, *_ANNOTATIONS.keys)


def misplaced_keys(owners: Mapping[Path, Metadata], request: ChipRequest) -> Iterator[Remark]:
    """`owners` are the job itself, at the empty path, and its templates."""
    for owner, meta in owners.items():
        yield from _in_metadata(meta.labels, meta.annotations, owner, request)


def _in_metadata(
    labels: Mapping[str, str], annotations: Mapping[str, str], owner: Path, request: ChipRequest
) -> Iterator[Remark]:
    in_force = {_LABELS: request.labels, _ANNOTATIONS: request.annotations}
    for place, written in ((_LABELS, labels), (_ANNOTATIONS, annotations)):
        other = _ANNOTATIONS if place is _LABELS else _LABELS
        for key in sorted({*islice(written, MOST_HINTS), *(written.keys() & _KEYS)}):
            meant = _meant_by(key)
            home = place if meant in place.keys else other
            # Templates often repeat the job's keys, for the sake of other tools.
            if not meant or (owner and meant in in_force[home]):
                continue
            fixes = [] if key == meant else [f"Did you mean {meant}?"]
            if owner and meant in _ONLY_ON_THE_JOB:
                fixes.append(f"Make it {home.with_article} of the job itself.")
            elif home is other:
                fixes.append(f"Make it {home.with_article}.")
            if fixes:
                text = " ".join([f"{place.noun} {key} does nothing.", *fixes])
                yield Remark((*owner, "metadata", place.field, key), text, Code.UNKNOWN_KEY)


@lru_cache(maxsize=1024)
def _meant_by(key: str) -> str | None:
    return nearest(key.replace("_", "-"), _KEYS, NEAR_KEY)
