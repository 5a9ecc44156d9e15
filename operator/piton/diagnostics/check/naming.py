"""Kubernetes' rules for names, labels and annotations."""

import re
from collections.abc import Iterator, Mapping

from piton.api.base import Json
from piton.api.paths import Path, Remark
from piton.cluster.wording import quoted

_WORD = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DNS_LABEL = re.compile(rf"(?=.{{1,63}}\Z){_WORD}")
_DNS_SUBDOMAIN = re.compile(rf"(?=.{{1,253}}\Z){_WORD}(\.{_WORD})*")
_QUALIFIED = re.compile(r"(?=.{1,63}\Z)[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?", re.ASCII)
_QUALIFIED_RULE = (
    'Use at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end.'
)


def bad_name(name: str, path: Path, *, dots: bool = False) -> Iterator[Remark]:
    if not (_DNS_SUBDOMAIN if dots else _DNS_LABEL).fullmatch(name):
        rule = 'Use at most 63 lower-case letters, digits and "-", with no "-" at either end.'
        yield Remark(path, f"{quoted(name)} is not a name that Kubernetes takes. {rule}")


def bad_labels(labels: Mapping[str, str | None] | None, path: Path) -> Iterator[Remark]:
    for key, value in (labels or {}).items():
        yield from _bad_key(key, (*path, key))
        if value and not _QUALIFIED.fullmatch(value):
            yield Remark(
                (*path, key), f"{quoted(value)} cannot be a label's value. {_QUALIFIED_RULE}"
            )


def bad_keys(metadata: Json, path: Path) -> Iterator[Remark]:
    yield from bad_labels(metadata.get("labels"), (*path, "labels"))
    for key in metadata.get("annotations") or ():
        yield from _bad_key(key.lower(), (*path, "annotations", key))


def _bad_key(key: str, path: Path) -> Iterator[Remark]:
    prefix, slash, name = key.rpartition("/")
    if not _QUALIFIED.fullmatch(name):
        yield Remark(path, f"{quoted(key)} cannot be a key. {_QUALIFIED_RULE}")
    elif slash and not _DNS_SUBDOMAIN.fullmatch(prefix):
        yield Remark(
            path, f"{quoted(key)} cannot be a key. Put a lower-case domain before the slash."
        )
