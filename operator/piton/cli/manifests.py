"""Finds, reads and reviews the manifests that a command is given."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from piton.api.settings import Settings
from piton.cluster.wording import either
from piton.diagnostics.check.documents import MAX_BYTES
from piton.diagnostics.check.review import Review, file_error, review_file
from piton.kube.schemas import schema_of

_SUFFIXES = (".yaml", ".yml", ".json")
STANDARD_INPUT = "-"


def review_files(paths: Iterable[str], settings: Settings) -> Iterator[Review]:
    for path in dict.fromkeys(paths):
        is_directory = path != STANDARD_INPUT and os.path.isdir(path)  # noqa: PTH112 (never raises)
        names = list(_manifests_in(path)) if is_directory else [path]
        if not names:
            yield file_error(path, f"It has no file that ends in {either(_SUFFIXES)}.")
        for name in names:
            try:
                data = _read(name)
            except OSError as error:
                yield file_error(name, f"It cannot be read: {error.strerror}.")
                continue
            label = "<stdin>" if name == STANDARD_INPUT else name
            review = review_file(label, data, settings, schema_of)
            # As in kubectl, empty input is an error: a failed command leaves its pipe empty.
            if review.is_empty and not is_directory:
                review = file_error(label, "There is no object in it.")
            yield review


def _manifests_in(directory: str) -> Iterator[str]:
    """Skips hidden files, which are other tools'. Yields an unlistable directory, to report it."""
    errors: list[OSError] = []
    for parent, directories, files in os.walk(directory, onerror=errors.append):
        directories[:] = sorted(each for each in directories if not each.startswith("."))
        for name in sorted(each for each in files if each.lower().endswith(_SUFFIXES)):
            path = Path(parent, name)
            if not name.startswith(".") and (path.is_file() or not path.exists()):
                yield str(path)
    yield from (str(each.filename) for each in errors)


def _read(name: str) -> bytes:
    if name == STANDARD_INPUT:
        return sys.stdin.buffer.read(MAX_BYTES + 1)
    with Path(name).open("rb") as file:
        return file.read(MAX_BYTES + 1)
