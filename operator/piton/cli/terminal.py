"""Prints to a terminal. All text is escaped here, so none of it can control the terminal."""

import csv
import io
import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import click
import yaml

from piton.api.base import Wire
from piton.api.text import plain

_Answer = TypeVar("_Answer", bound=Wire)
_MIN_WIDTH, _WIDTH_IN_A_PIPE = 40, 80
_COLUMN_GAP = "  "
# In many countries a spreadsheet also starts a cell after a semicolon.
_BEFORE_A_FORMULA = re.compile(r'(?:^|(?<=;))(?=[ "]*[-=+@\uff0d\uff1d\uff0b\uff20])')


class Painted(NamedTuple):
    text: str
    colour: str | None = None
    bold: bool = False


Cell = str | Painted | list[Painted]
CsvRow = Sequence[str | float | None]


def _pieces(cell: Painted | list[Painted]) -> list[Painted]:
    return cell if isinstance(cell, list) else [cell]


def _length(cell: Cell) -> int:
    if isinstance(cell, str):
        return len(plain(cell))
    return sum(len(plain(each.text)) for each in _pieces(cell))


class Screen:
    """Standard output. A pipe gets no colour, and no wrapping unless COLUMNS is set."""

    def __init__(self, *, wide: bool = False) -> None:
        self.wide = wide
        """With `-o wide`, nothing is left out to save space."""
        is_terminal = sys.stdout.isatty()
        self._wraps = is_terminal or "COLUMNS" in os.environ
        refuses_colour = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self._colours = is_terminal and not refuses_colour
        columns = shutil.get_terminal_size().columns if self._wraps else _WIDTH_IN_A_PIPE
        self.width = max(columns, _MIN_WIDTH)
        self._is_after_gap = True

    def say(self, *cells: Cell, indent: int = 0, hang: int | None = None) -> None:
        """Print one line. If its last cell is a string, that wraps under itself or to `hang`."""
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
        if not self._is_after_gap:
            self._write("")

    def table(
        self, rows: Sequence[Sequence[Cell]], *, header: Sequence[str] = (), indent: int = 0
    ) -> None:
        """Only the last column wraps. A cell over half the screen does not widen its column."""
        all_rows = [[Painted(each, bold=True) for each in header], *rows] if header else list(rows)
        lengths = ([_length(cell) for cell in column] for column in zip(*all_rows, strict=True))
        max_width = self.width // 2 if self._wraps else sys.maxsize
        widths = [max((n for n in column if n <= max_width), default=0) for column in lengths]
        for *cells, last in all_rows:
            padded: list[Cell] = []
            for cell, width in zip(cells, widths, strict=False):
                padded += [cell, " " * (width - _length(cell)) + _COLUMN_GAP]
            self.say(*padded, last, indent=indent)

    def notes(self, notes: Sequence[str]) -> None:
        if notes:
            self.gap()
        for note in notes:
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
        if isinstance(cell, str):
            return plain(cell)
        return "".join(
            click.style(plain(text), fg=colour, bold=bold or None)
            if self._colours and (colour or bold)
            else plain(text)
            for text, colour, bold in _pieces(cell)
        )

    def _write(self, line: str) -> None:
        # A character that the terminal's encoding lacks is written as an escape.
        encoding = sys.stdout.encoding or "utf-8"
        click.echo(line.rstrip().encode(encoding, "backslashreplace").decode(encoding))
        self._is_after_gap = not line


def print_answer(
    answer: _Answer,
    show: Callable[[Screen, _Answer], None],
    output: str | None,
    as_rows: Callable[[_Answer], Iterable[CsvRow]] | None = None,
) -> None:
    """JSON and YAML are ASCII, with escapes, so they cannot control a terminal either."""
    if output == "json":
        click.echo(json.dumps(answer.to_wire(), indent=2))
    elif output == "yaml":
        click.echo(yaml.safe_dump(answer.to_wire(), sort_keys=False, width=100), nl=False)
    elif output == "csv" and as_rows:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, r) for r in as_rows(answer))
        click.echo(text.getvalue().encode(), nl=False)
        for note in getattr(answer, "unseen", ()):
            click.echo(plain(f"Note: {note}"), err=True)
    else:
        show(Screen(wide=output == "wide"), answer)


def _csv_cell(value: str | float | None) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str):
        return _BEFORE_A_FORMULA.sub("'", plain(value))
    return f"{value:f}".rstrip("0").rstrip(".") if isinstance(value, float) else value
