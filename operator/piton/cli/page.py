"""Builds and writes an HTML page of one file, with no script and nothing to fetch."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files
from pathlib import Path

import click

from piton.api.text import plain

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class Markup(str):
    """Finished HTML. `tag` escapes any other string."""

    __slots__ = ()


def tag(name: str, *children: str, **attributes: str) -> Markup:
    attrs = "".join(f' {key.rstrip("_")}="{escaped(value)}"' for key, value in attributes.items())
    inner = "".join(each if isinstance(each, Markup) else escaped(each) for each in children)
    return Markup(f"<{name}{attrs}>{inner}</{name}>")


def escaped(text: str) -> str:
    return escape(plain(text))


def cards(figures: Iterable[tuple[str, str]]) -> str:
    return tag("dl", *(tag("div", tag("dt", name), tag("dd", value)) for name, value in figures))


def lane(name: str, blocks: Iterable[str], total: str) -> str:
    track = tag("div", *blocks, class_="track")
    return tag("div", tag("span", name), track, tag("span", total), class_="lane")


def document(title: str, body: Iterable[str], notes: Iterable[str]) -> str:
    style = files(__package__).joinpath("page.css").read_text()
    lines = (
        '<!doctype html><html lang="en">',
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        tag("title", title),
        tag("style", Markup(style)),
        tag("h1", title),
        *body,
        *(tag("p", f"Note: {each}", class_="quiet") for each in notes),
        "</html>\n",
    )
    return "\n".join(lines)


def write_page(html: str, file: str) -> None:
    """`file` is "-" for standard output."""
    if file == "-":
        click.echo(html.encode(), nl=False)
        return
    try:
        Path(file).write_text(html, "utf-8")
    except OSError as error:
        raise click.ClickException(f"cannot write {file}: {error.strerror}") from None
    click.echo(plain(f"Wrote {file}"))
