"""A job's timeline as one HTML file, with no script and nothing to fetch."""

from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files
from pathlib import Path

import click

from piton.api.text import plain
from piton.cli.text.evidence import describe_pod, most_suspect, texts_of
from piton.cli.text.formats import duration, moment
from piton.cli.text.timeline import cost_of, figures, heading_of, length_of, title
from piton.diagnostics.evidence import Traces
from piton.diagnostics.timeline import Doing, IncidentCost, Span, Timeline

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
# As many incident markers as fit side by side.
_MAX_MARKERS = 12


class _Markup(str):
    """Finished HTML. `_tag` escapes any other string."""

    __slots__ = ()


def _tag(name: str, *children: str, **attributes: str) -> _Markup:
    attrs = "".join(f' {key.rstrip("_")}="{_escape(value)}"' for key, value in attributes.items())
    inner = "".join(each if isinstance(each, _Markup) else _escape(each) for each in children)
    return _Markup(f"<{name}{attrs}>{inner}</{name}>")


def _escape(text: str) -> str:
    return escape(plain(text))


def write_page(timeline: Timeline, file: str) -> None:
    """`file` is "-" for standard output, or empty for a name taken from the job."""
    if file == "-":
        click.echo(page(timeline).encode(), nl=False)
        return
    path = Path(file or f"{timeline.job.rpartition('/')[2]}-timeline.html")
    try:
        path.write_text(page(timeline), "utf-8")
    except OSError as error:
        raise click.ClickException(f"cannot write {path}: {error.strerror}") from None
    click.echo(plain(f"Wrote {path}"))


def page(timeline: Timeline) -> str:
    style = files(__package__).joinpath("timeline_page.css").read_text()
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
    yield from (_tag("p", each) for each in (timeline.outcome, *timeline.warnings) if each)
    if timeline.spans:
        yield _tag("h2", "Timeline")
        yield from _chart(timeline)
    if timeline.incidents:
        yield _tag("h2", "Incidents")
        longest = max(sum(each.seconds.values()) for each in timeline.incidents)
        yield from (_incident(each, longest) for each in timeline.incidents)
    if hangs := [each for each in timeline.spans if each.evidence]:
        yield _tag("h2", "Hangs that were only warned of")
        yield from (_stall(timeline, each) for each in hangs)
    yield from (_tag("p", f"Note: {each}", class_="quiet") for each in timeline.unseen)


def _chart(timeline: Timeline) -> Iterator[str]:
    """One lane for each activity, so that colour is not the only signal."""
    began, total = timeline.began_at, timeline.ended_at - timeline.began_at

    def left(at: float) -> str:
        return f"left:{100 * (at - began) / total:.3f}%"

    def block(span: Span) -> str:
        name = f"attempt {span.attempt}" if span.doing is Doing.RUNNING else ""
        return _tag(
            "span",
            name if span.seconds > total / 8 else "",
            class_=span.doing,
            style=f"{left(span.began_at)};width:{100 * span.seconds / total:.3f}%",
            title=f"{name or span.doing}: {duration(span.seconds)} from {moment(span.began_at)}",
        )

    def marker(first: IncidentCost, *others: IncidentCost) -> str:
        label = f"{first.number}-{others[-1].number}" if others else str(first.number)
        text = "; ".join(map(heading_of, (first, *others)))
        return _tag("a", label, href=f"#i{first.number}", style=left(first.detected_at), title=text)

    markers = [marker(*each) for each in _close_together(timeline.incidents, total / _MAX_MARKERS)]
    if markers:
        yield _lane("incidents", markers, "")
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
        _tag("p", cost_of(incident)),
        *_evidence(incident.evidence),
        id=f"i{incident.number}",
    )


def _stall(timeline: Timeline, span: Span) -> str:
    return _tag(
        "section",
        _tag("h3", f"Stalled for {length_of(timeline, span)}: {span.why}"),
        _tag("p", f"{moment(span.began_at)} UTC, in attempt {span.attempt}", class_="quiet"),
        *_evidence(span.evidence),
    )


def _evidence(traces: Traces | None) -> Iterator[str]:
    if not traces:
        return
    for pod in traces.pods:
        yield _tag("p", describe_pod(traces, pod))
        state = {"open": ""} if pod is most_suspect(traces) else {}
        for name, lines in texts_of(pod):
            text = _Markup("\n".join(map(_escape, lines)))
            yield _tag("details", _tag("summary", name), _tag("pre", text), **state)
    if traces.ranks:
        rows = (_tag("tr", *(_tag("td", cell) for cell in row)) for row in traces.ranks)
        yield _tag("details", _tag("summary", "All ranks"), _tag("table", *rows))
