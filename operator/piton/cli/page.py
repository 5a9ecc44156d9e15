"""A job's timeline as one HTML file, with no script and nothing to fetch."""

from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files

from piton.cli.terminal import plain
from piton.cli.text.timeline import cost_of, figures, heading_of, title
from piton.cli.text.units import duration, moment
from piton.diagnostics.timeline import Doing, IncidentCost, Span, Timeline

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
# As many as fit side by side.
_MOST_FLAGS = 12


class _Markup(str):
    """Any other text is escaped on its way into a tag."""

    __slots__ = ()


def _tag(name: str, *children: str, **attributes: str) -> _Markup:
    written = "".join(f' {key.rstrip("_")}="{_text(value)}"' for key, value in attributes.items())
    inner = "".join(each if isinstance(each, _Markup) else _text(each) for each in children)
    return _Markup(f"<{name}{written}>{inner}</{name}>")


def _text(text: str) -> str:
    return escape(plain(text))


def page(timeline: Timeline) -> str:
    style = files(__package__).joinpath("page.css").read_text()
    head = (
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        _tag("title", title(timeline)),
        _tag("style", _Markup(style)),
    )
    return "\n".join(('<!doctype html><html lang="en">', *head, *_body(timeline), "</html>\n"))


def _body(timeline: Timeline) -> Iterator[str]:
    yield _tag("h1", title(timeline))
    pairs = (_tag("div", _tag("dt", name), _tag("dd", value)) for name, value in figures(timeline))
    yield _tag("dl", *pairs)
    if timeline.outcome:
        yield _tag("p", timeline.outcome)
    if timeline.spans:
        yield _tag("h2", "Timeline")
        yield from _chart(timeline)
    if timeline.incidents:
        yield _tag("h2", "Incidents")
        longest = max(sum(each.seconds.values()) for each in timeline.incidents)
        yield from (_incident(each, longest) for each in timeline.incidents)
    yield from (_tag("p", f"Note: {each}", class_="quiet") for each in timeline.unseen)


def _chart(timeline: Timeline) -> Iterator[str]:
    """A lane for each thing that it did, so that colour is not the only signal."""
    began, whole = timeline.began_at, timeline.ended_at - timeline.began_at

    def left(at: float) -> str:
        return f"left:{100 * (at - began) / whole:.3f}%"

    def block(span: Span) -> str:
        name = f"attempt {span.attempt}" if span.doing is Doing.RUNNING else ""
        return _tag(
            "span",
            name if span.seconds > whole / 8 else "",
            class_=span.doing,
            style=f"{left(span.began_at)};width:{100 * span.seconds / whole:.3f}%",
            title=f"{name or span.doing}: {duration(span.seconds)} from {moment(span.began_at)}",
        )

    def flag(first: IncidentCost, *others: IncidentCost) -> str:
        label = f"{first.number}-{others[-1].number}" if others else str(first.number)
        told = "; ".join(map(heading_of, (first, *others)))
        return _tag("a", label, href=f"#i{first.number}", style=left(first.detected_at), title=told)

    flags = [flag(*each) for each in _close_together(timeline.incidents, whole / _MOST_FLAGS)]
    if flags:
        yield _lane("incidents", flags, "")
    for doing in Doing:
        if spans := [each for each in timeline.spans if each.doing is doing]:
            yield _lane(doing, map(block, spans), duration(sum(each.seconds for each in spans)))
    ends = (_tag("span", f"{moment(at)} UTC") for at in (began, timeline.ended_at))
    yield _tag("div", *ends, class_="axis quiet")


def _close_together(incidents: Iterable[IncidentCost], seconds: float) -> list[list[IncidentCost]]:
    groups: list[list[IncidentCost]] = []
    for each in incidents:
        if not groups or each.detected_at - groups[-1][0].detected_at > seconds:
            groups.append([])
        groups[-1].append(each)
    return groups


def _lane(name: str, blocks: Iterable[str], total: str) -> str:
    track = _tag("div", *blocks, class_="track")
    return _tag("div", _tag("span", name), track, _tag("span", total), class_="lane")


def _incident(incident: IncidentCost, longest: float) -> str:
    blocks = (
        _tag(
            "span",
            doing if seconds > longest / 7 else "",
            class_=doing,
            style=f"width:{100 * seconds / (longest or 1):.3f}%",
            title=f"{doing}: {duration(seconds)}",
        )
        for doing, seconds in incident.seconds.items()
    )
    when = f"{moment(incident.detected_at)} UTC, in attempt {incident.attempt}"
    return _tag(
        "section",
        _tag("h3", heading_of(incident)),
        _tag("p", when, class_="quiet"),
        _tag("p", incident.message),
        _tag("div", *blocks, class_="phases"),
        _tag("p", f"{cost_of(incident).capitalize()}."),
        id=f"i{incident.number}",
    )
