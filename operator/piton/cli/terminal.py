"""Lines for a terminal. All text passes through here, so none of it can steer the terminal."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import click

_NARROWEST, _WITHOUT_A_TERMINAL = 40, 80
_GAP = "  "


def plain(text: str) -> str:
    """Control characters, and those that reorder or hide text, are written as escapes."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class Painted(NamedTuple):
    text: str
    colour: str | None = None
    bold: bool = False


Cell = str | Painted | list[Painted]


def _pieces(cell: Cell) -> list[Painted]:
    pieces = (
        cell if isinstance(cell, list) else [cell if isinstance(cell, Painted) else Painted(cell)]
    )
    return [each._replace(text=plain(each.text)) for each in pieces]


def _length(cell: Cell) -> int:
    return sum(len(each.text) for each in _pieces(cell))


class Screen:
    """Into a pipe it writes no colour and breaks no line, unless COLUMNS is set."""

    def __init__(self, *, wide: bool = False) -> None:
        self.wide = wide
        """Leave nothing out for the sake of space."""
        is_terminal = sys.stdout.isatty()
        self._wraps = is_terminal or "COLUMNS" in os.environ
        self._colours = (
            is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        )
        columns = shutil.get_terminal_size().columns if self._wraps else _WITHOUT_A_TERMINAL
        self.width = max(columns, _NARROWEST)
        self._is_at_a_break = True

    def say(self, *cells: Cell, indent: int = 0, hang: int | None = None) -> None:
        """The last cell, if it is text, flows on under itself, or else under `hang`."""
        *head, last = cells
        lead = " " * indent + "".join(map(self._painted, head))
        if not isinstance(last, str):
            self._write(lead + self._painted(last))
            return
        column = indent + sum(map(_length, head))
        if hang is None:
            hang = column if column < self.width * 2 // 3 else indent + 4
        first, *rest = self._wrapped(plain(last), column, hang)
        self._write(lead + first)
        for line in rest:
            self._write(line)

    def heading(self, text: str) -> None:
        self.gap()
        for line in self._wrapped(plain(text), 0, 2):
            self.say(Painted(line, bold=True))

    def gap(self) -> None:
        if not self._is_at_a_break:
            self._write("")

    def table(
        self, rows: Sequence[Sequence[Cell]], *, header: Sequence[str] = (), indent: int = 0
    ) -> None:
        """Only the last column flows. One long cell does not widen its column beyond a half."""
        every = [[Painted(each, bold=True) for each in header], *rows] if header else list(rows)
        lengths = ([_length(cell) for cell in column] for column in zip(*every, strict=True))
        most = self.width // 2 if self._wraps else sys.maxsize
        widths = [max((n for n in column if n <= most), default=0) for column in lengths]
        for *cells, last in every:
            padded: list[Cell] = []
            for cell, width in zip(cells, widths, strict=False):
                padded += [cell, " " * (width - _length(cell)) + _GAP]
            self.say(*padded, last, indent=indent)

    def unseen(self, notes: Iterable[str]) -> None:
        for number, note in enumerate(notes):
            if not number:
                self.gap()
            self.say(Painted("Note: ", "yellow"), note)

    def _wrapped(self, text: str, column: int, hang: int) -> list[str]:
        if not self._wraps or column + len(text) <= self.width:
            return [text]
        first_word = text.partition(" ")[0]
        starts_below = column + len(first_word) > self.width and hang < column
        lines = textwrap.wrap(
            text,
            self.width,
            initial_indent=" " * (hang if starts_below else column),
            subsequent_indent=" " * hang,
            break_long_words=False,
            break_on_hyphens=False,
        )
        return ["", *lines] if starts_below or not lines else [lines[0][column:], *lines[1:]]

    def _painted(self, cell: Cell) -> str:
        return "".join(
            click.style(text, fg=colour, bold=bold or None)
            if self._colours and (colour or bold)
            else text
            for text, colour, bold in _pieces(cell)
        )

    def _write(self, line: str) -> None:
        # A terminal whose encoding lacks a character gets its escape.
        encoding = sys.stdout.encoding or "utf-8"
        click.echo(line.rstrip().encode(encoding, "backslashreplace").decode(encoding))
        self._is_at_a_break = not line
