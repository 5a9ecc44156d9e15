"""Finds, reads and reviews the manifests that a command is given."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from piton.api.settings import Settings
from piton.cluster.wording import either
from piton.diagnostics.check.documents import MOST_BYTES
from piton.diagnostics.check.review import Review, refused, review
from piton.diagnostics.check.verdict import Schemas
from piton.kube.schemas import schema_of

_SUFFIXES = (".yaml", ".yml", ".json")
STANDARD_INPUT = "-"


def reviews(given: Iterable[str], settings: Settings) -> Iterator[Review]:
    schemas = Schemas(schema_of("V1ObjectMeta"), schema_of("V1PodSpec"))
    for each in dict.fromkeys(given):
        is_directory = each != STANDARD_INPUT and os.path.isdir(each)  # noqa: PTH112 (never raises)
        if not (names := list(_manifests_in(each)) if is_directory else [each]):
            yield refused(each, f"It has no file that ends in {either(_SUFFIXES)}.")
        for name in names:
            try:
                data = _read(name)
            except OSError as error:
                yield refused(name, f"It cannot be read: {error.strerror}.")
            else:
                shown = "<stdin>" if name == STANDARD_INPUT else name
                found = review(shown, data, settings, schemas)
                # As for kubectl. It is what a pipe brings from a command that failed.
                is_missed = found.is_empty and not is_directory
                yield refused(shown, "There is no object in it.") if is_missed else found


def _manifests_in(directory: str) -> Iterator[str]:
    """Hidden ones are other tools'. A directory that cannot be listed is itself given."""
    closed: list[OSError] = []
    for parent, directories, files in os.walk(directory, onerror=closed.append):
        directories[:] = sorted(each for each in directories if not each.startswith("."))
        for name in sorted(each for each in files if each.lower().endswith(_SUFFIXES)):
            path = Path(parent, name)
            if not name.startswith(".") and (path.is_file() or not path.exists()):
                yield str(path)
    yield from (str(each.filename) for each in closed)


def _read(name: str) -> bytes:
    if name == STANDARD_INPUT:
        return sys.stdin.buffer.read(MOST_BYTES + 1)
    with Path(name).open("rb") as file:
        return file.read(MOST_BYTES + 1)
