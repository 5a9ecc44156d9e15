"""Makes text safe to show, whoever wrote it. Doing so twice changes nothing more."""

_LONGEST_MESSAGE = 4000


def plain(text: str) -> str:
    """Control characters, and those that reorder or hide text, are written as escapes."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def as_message(text: str) -> str:
    """The form in which a message is stored, and in which it must be compared."""
    return plain(text[:_LONGEST_MESSAGE])[:_LONGEST_MESSAGE]
