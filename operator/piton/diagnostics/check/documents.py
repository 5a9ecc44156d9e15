"""Parses a file's bytes into the objects that kubectl would send."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from piton.diagnostics.check.scalars import number
from piton.diagnostics.check.tree import Reader, RepeatedKey, TooLargeError, Tree, UnreadableError

MAX_BYTES = 8 * 1024**2
# Aliases may add this much to a file, plus the file's own size.
_FREE_ALIAS_BYTES = 3 * 1024**2
# Parsing time grows with the number of values, and each value needs one of these marks.
_MAX_VALUES, _MARKS = 400_000, ("\n", "\r", ",", "[", "{", "- ", "? ")
_SEPARATOR = re.compile(r"^---(.*)$", re.MULTILINE)
_BLANK = re.compile(r"\s*")
# JSON writes a character beyond 16 bits as two surrogate escapes, which YAML refuses.
_SURROGATE = re.compile(r"(?<=\\u)[dD](?=[89a-fA-F])")


class Document(NamedTuple):
    tree: Tree
    repeats: list[RepeatedKey]


def documents(data: bytes) -> Iterator[Document | UnreadableError]:
    """An unreadable document does not stop the others."""
    if len(data) > MAX_BYTES:
        yield TooLargeError(1, f"It is over {MAX_BYTES // 1024**2} MiB. Split it.")
        return
    # As in kubectl, bytes of another encoding do no harm in a comment.
    text = data.decode(json.detect_encoding(data), errors="replace")
    if sum(map(text.replace("\r\n", "\n").count, _MARKS)) > _MAX_VALUES:
        yield TooLargeError(1, f"It has over {_MAX_VALUES:,} lines and values. Split it.")
        return
    reader = Reader(_FREE_ALIAS_BYTES + len(data))
    for part in _json_parts(text) or _yaml_parts(text):
        try:
            if part.trailer:
                raise UnreadableError(part.line, "Only a comment may follow ---. Start a new line.")
            tree = reader.read(part.text, part.line)
        except UnreadableError as error:
            yield error
            if isinstance(error, TooLargeError):
                return
        else:
            if tree and tree.value is not None:
                yield from _items(tree._replace(value=part.value or tree.value), reader.repeats)


class _Part(NamedTuple):
    text: str
    line: int
    trailer: str = ""
    """What follows the `---` before it, on the same line."""
    value: object = None
    """The parsed value, if the part is JSON."""


def _yaml_parts(text: str) -> Iterator[_Part]:
    pieces, line = ["", *_SEPARATOR.split(text)], 1
    for trailer, body in zip(pieces[::2], pieces[1::2], strict=True):
        trailer = trailer.partition("#")[0].strip()
        if trailer or body.strip():
            yield _Part(body, line, trailer)
        line += body.count("\n")


def _json_parts(text: str) -> list[_Part]:
    """Split JSON objects that follow each other, as jq writes them. Empty for any other file."""
    decoder = json.JSONDecoder(parse_float=number)
    parts, end, line = [], 0, 1
    with suppress(ValueError, RecursionError):
        while text.startswith("{", start := _after_blanks(text, end)):
            line += text.count("\n", end, start)
            value, end = decoder.raw_decode(text, start)
            # Half of a surrogate pair is no character, and kubectl replaces it too.
            value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
            parts.append(_Part(_SURROGATE.sub("0", text[start:end]), line, value=value))
            line += text.count("\n", start, end)
    return parts if _after_blanks(text, end) == len(text) else []


def _after_blanks(text: str, start: int) -> int:
    return found.end() if (found := _BLANK.match(text, start)) else start


def _items(tree: Tree, repeats: list[RepeatedKey]) -> Iterator[Document]:
    """Yield the object itself, or for a List each of its items."""
    whole = tree.value if isinstance(tree.value, dict) else {}
    kind = str(whole.get("kind"))
    if not (kind.endswith("List") and isinstance(whole.get("items") or [], list)):
        yield Document(tree, repeats)
        return
    # The items of an AscendJobList need not say what they are.
    implied = {"apiVersion": whole.get("apiVersion"), "kind": kind.removesuffix("List")}
    repeats = sorted(repeats)
    lines = [each.line for each in repeats]
    for index, item in enumerate(whole.get("items") or ()):
        branch, _ = tree.at(("items", index))
        following, has_more = tree.at(("items", index + 1))
        end = bisect_left(lines, following.line) if has_more else None
        own = repeats[bisect_left(lines, branch.line) : end]
        value = implied | item if isinstance(item, dict) else item
        yield from _items(branch._replace(value=value), own)
