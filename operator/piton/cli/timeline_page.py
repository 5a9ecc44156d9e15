"""A job's timeline as an HTML page."""

from collections.abc import Iterable, Iterator

from piton.cli.page import Markup, cards, document, escaped, lane, tag
from piton.cli.text.evidence import describe_pod, most_suspect, texts_of
from piton.cli.text.formats import duration, moment
from piton.cli.text.timeline import cost_of, figures, heading_of, length_of, title
from piton.diagnostics.evidence import Traces
from piton.diagnostics.timeline import Doing, IncidentCost, Span, Timeline

# As many incident markers as fit side by side.
_MAX_MARKERS = 12


def page(timeline: Timeline) -> str:
    return document(title(timeline), _body(timeline), timeline.unseen)


def _body(timeline: Timeline) -> Iterator[str]:
    yield cards(figures(timeline))
    yield from (tag("p", each) for each in (timeline.outcome, *timeline.warnings) if each)
    if timeline.spans:
        yield tag("h2", "Timeline")
        yield from _chart(timeline)
    if timeline.incidents:
        yield tag("h2", "Incidents")
        longest = max(sum(each.seconds.values()) for each in timeline.incidents)
        yield from (_incident(each, longest) for each in timeline.incidents)
    if hangs := [each for each in timeline.spans if each.evidence]:
        yield tag("h2", "Hangs that were only warned of")
        yield from (_stall(timeline, each) for each in hangs)


def _chart(timeline: Timeline) -> Iterator[str]:
    """One lane for each activity, so that colour is not the only signal."""
    began, total = timeline.began_at, timeline.ended_at - timeline.began_at

    def left(at: float) -> str:
        return f"left:{100 * (at - began) / total:.3f}%"

    def block(span: Span) -> str:
        name = f"attempt {span.attempt}" if span.doing is Doing.RUNNING else ""
        return tag(
            "span",
            name if span.seconds > total / 8 else "",
            class_=span.doing,
            style=f"{left(span.began_at)};width:{100 * span.seconds / total:.3f}%",
            title=f"{name or span.doing}: {duration(span.seconds)} from {moment(span.began_at)}",
        )

    def marker(first: IncidentCost, *others: IncidentCost) -> str:
        label = f"{first.number}-{others[-1].number}" if others else str(first.number)
        text = "; ".join(map(heading_of, (first, *others)))
        return tag("a", label, href=f"#i{first.number}", style=left(first.detected_at), title=text)

    markers = [marker(*each) for each in _close_together(timeline.incidents, total / _MAX_MARKERS)]
    if markers:
        yield lane("incidents", markers, "")
    for doing in Doing:
        if spans := [each for each in timeline.spans if each.doing is doing]:
            yield lane(doing, map(block, spans), duration(sum(each.seconds for each in spans)))
    ends = (tag("span", f"{moment(at)} UTC") for at in (began, timeline.ended_at))
    yield tag("div", *ends, class_="axis quiet")


def _close_together(incidents: Iterable[IncidentCost], seconds: float) -> list[list[IncidentCost]]:
    groups: list[list[IncidentCost]] = []
    for each in incidents:
        if not groups or each.detected_at - groups[-1][0].detected_at > seconds:
            groups.append([])
        groups[-1].append(each)
    return groups


def _incident(incident: IncidentCost, longest: float) -> str:
    blocks = (
        tag(
            "span",
            doing if seconds > longest / 7 else "",
            class_=doing,
            style=f"width:{100 * seconds / (longest or 1):.3f}%",
            title=f"{doing}: {duration(seconds)}",
        )
        for doing, seconds in incident.seconds.items()
    )
    when = f"{moment(incident.detected_at)} UTC, in attempt {incident.attempt}"
    return tag(
        "section",
        tag("h3", heading_of(incident)),
        tag("p", when, class_="quiet"),
        tag("p", incident.message),
        tag("div", *blocks, class_="phases"),
        tag("p", cost_of(incident)),
        *_evidence(incident.evidence),
        id=f"i{incident.number}",
    )


def _stall(timeline: Timeline, span: Span) -> str:
    return tag(
        "section",
        tag("h3", f"Stalled for {length_of(timeline, span)}: {span.why}"),
        tag("p", f"{moment(span.began_at)} UTC, in attempt {span.attempt}", class_="quiet"),
        *_evidence(span.evidence),
    )


def _evidence(traces: Traces | None) -> Iterator[str]:
    if not traces:
        return
    for pod in traces.pods:
        yield tag("p", describe_pod(traces, pod))
        state = {"open": ""} if pod is most_suspect(traces) else {}
        for name, lines in texts_of(pod):
            text = Markup("\n".join(map(escaped, lines)))
            yield tag("details", tag("summary", name), tag("pre", text), **state)
    if traces.ranks:
        rows = (tag("tr", *(tag("td", cell) for cell in row)) for row in traces.ranks)
        yield tag("details", tag("summary", "All ranks"), tag("table", *rows))
