"""Prints `piton timeline`. The HTML page uses the same titles and figures."""

from collections import Counter
from collections.abc import Iterator

from piton.api.gang import Remedy
from piton.cli.terminal import Painted, Screen
from piton.cli.text.evidence import show_traces
from piton.cli.text.formats import chip_hours, duration, moment, percent
from piton.cluster.wording import count
from piton.diagnostics.evidence import Traces
from piton.diagnostics.timeline import Doing, IncidentCost, Span, Timeline

_GLYPHS = {
    Doing.WAITING: Painted("."),
    Doing.RUNNING: Painted("=", "green"),
    Doing.STALLED: Painted("!", "red"),
    Doing.STOPPING: Painted("x", "red"),
    Doing.PLACING: Painted("p", "yellow"),
    Doing.STARTING: Painted("s", "blue"),
    Doing.SUSPENDED: Painted("_", "cyan"),
    Doing.FORGOTTEN: Painted("?"),
}
_RESPONSES = {
    Remedy.RESTART_JOB: "the job restarts",
    Remedy.RESTART_PODS: "pods are replaced",
    Remedy.HOT_SWITCH: "a spare pod takes over",
    Remedy.IN_PLACE: "a container restarts",
    Remedy.FAIL_JOB: "the job fails",
}


def title(timeline: Timeline) -> str:
    attempt = "" if timeline.attempt is None else f", in attempt {timeline.attempt}"
    is_stalled = not timeline.outcome and any(each.why for each in timeline.spans[-1:])
    return f"{timeline.job}: {timeline.state}{' but stalled' * is_stalled}{attempt}"


def length_of(timeline: Timeline, span: Span) -> str:
    is_ongoing = span.ended_at == timeline.ended_at and not timeline.outcome
    return duration(span.seconds) + (" so far" if is_ongoing else "")


def figures(timeline: Timeline) -> Iterator[tuple[str, str]]:
    if timeline.running_share is not None:
        ran, share = duration(timeline.running_seconds or 0), percent(timeline.running_share)
        yield "First wait", duration(timeline.first_wait_seconds or 0)
        yield "Running", f"{ran}, or {share} of the time since it first ran"
    else:
        yield "Age", duration(timeline.ended_at - timeline.began_at)
    if timeline.chip_hours_lost is not None:
        causes = [f"in {count(timeline.incident_count, 'incident')}"] * bool(
            timeline.incident_count
        )
        causes += ["while stalled"] * any(each.why for each in timeline.spans)
        lost = f"{chip_hours(timeline.chip_hours_lost)} chip-hours"
        yield "Lost", f"{lost}, {' and '.join(causes)}" if causes else lost


def heading_of(incident: IncidentCost) -> str:
    return f"Incident {incident.number}, {incident.cause}: {_RESPONSES[incident.action]}"


def cost_of(incident: IncidentCost) -> str:
    phases = [f"{doing} {duration(seconds)}" for doing, seconds in incident.seconds.items()]
    lost = f"{chip_hours(incident.chip_hours_lost)} chip-hours lost"
    return ", ".join([*phases, lost + ("." if incident.is_over else " so far.")]).capitalize()


def show(screen: Screen, timeline: Timeline) -> None:
    screen.heading(title(timeline))
    screen.table(list(figures(timeline)), indent=2)
    for warning in timeline.warnings:
        screen.say(warning, indent=2)
    if timeline.spans:
        _bar(screen, timeline)
    screen.gap()
    for at, headline, *details in sorted(_entries(timeline), key=lambda each: each[0]):
        screen.say(f"{moment(at)}  ", headline)
        for each in filter(None, details):
            if isinstance(each, Traces):
                show_traces(screen, each, indent=len(moment(at)) + 2)
            else:
                screen.say(each, indent=len(moment(at)) + 2)
    kept = [s.evidence for s in timeline.spans] + [i.evidence for i in timeline.incidents]
    if any(kept) and not screen.wide:
        screen.gap()
        screen.say("-o wide shows all the evidence that was kept.")
    screen.notes(timeline.unseen)


def _entries(timeline: Timeline) -> Iterator[tuple[float, str, *tuple[str | Traces | None, ...]]]:
    yield timeline.began_at, "Created (times are in UTC)"
    for span in timeline.spans:
        length = length_of(timeline, span)
        if span.doing is Doing.RUNNING:
            yield span.began_at, f"Attempt {span.attempt} runs for {length}"
        elif span.why:
            yield span.began_at, f"Stalled for {length}: {span.why}", span.evidence
        elif span.doing is Doing.SUSPENDED:
            yield span.began_at, f"Suspended for {length}"
        elif span.doing is Doing.FORGOTTEN:
            yield span.began_at, f"Of the next {length}, only the totals are kept"
    for each in timeline.incidents:
        yield each.detected_at, heading_of(each), each.message, cost_of(each), each.evidence
    if timeline.outcome:
        yield timeline.ended_at, timeline.state, timeline.outcome


def _bar(screen: Screen, timeline: Timeline) -> None:
    """Draw the job's life to scale, except that even the shortest recovery gets a letter."""
    width, spans = screen.width - 4, timeline.spans
    step = (timeline.ended_at - timeline.began_at) / width
    glyphs = []
    for began in (timeline.began_at + step * number for number in range(width)):
        seconds = Counter[Doing]()
        for span in spans:
            overlap = min(span.ended_at, began + step) - max(span.began_at, began)
            seconds[span.doing] += max(round(overlap / step * 1e9), 0)
        notable = [each for each, n in seconds.most_common() if n and each is not Doing.RUNNING]
        glyphs.append(notable[0] if notable else Doing.RUNNING)
    screen.gap()
    screen.say("|", [_GLYPHS[each] for each in glyphs], "|", indent=2)
    legend = "  ".join(f"{_GLYPHS[each].text} {each}" for each in Doing if each in glyphs)
    screen.say(legend, indent=3)
