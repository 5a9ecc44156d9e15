"""Reads text that anyone may have written, and makes it safe to show."""

import re

_LONGEST_MESSAGE = 4000
_NAME_PART = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")


def plain(text: str) -> str:
    """Control characters, and those that reorder or hide text, are written as escapes, once."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def as_message(text: str) -> str:
    """The form in which a message is stored, and in which it must be compared."""
    return plain(text[:_LONGEST_MESSAGE])[:_LONGEST_MESSAGE]


def whole_number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 20 else None


def is_a_name(text: str) -> bool:
    """Whether it could name a Kubernetes object, and so is safe in a path."""
    return all(map(_NAME_PART.fullmatch, text.split(".")))
