"""`piton explain`."""

import time
from collections.abc import Sequence

from piton.cli.terminal import Painted, Screen
from piton.cli.text.check import show_findings
from piton.cli.text.units import duration, folded, naturally, runs
from piton.cluster.wording import count, first_few
from piton.diagnostics.explain.change import Change
from piton.diagnostics.explain.explanation import Explanation, JobState, Landing, NodeVerdict, Waits
from piton.diagnostics.explain.trials import Trials

_ROWS_PER_CAUSE, _NAMES_PER_ROW, _STEPS, _SEATS = 5, 4, 8, 8
_ONCE_THERE_IS_ROOM = "let it start once there is room"
_MORE = "-o wide lists them all"


def show_waits(screen: Screen, waits: Waits) -> None:
    for each in waits.jobs:
        _headline(screen, each, on_paper=False)
    if not waits.jobs:
        where = f" in namespace {waits.namespace}. -A looks in all" if waits.namespace else ""
        screen.say(f"No job waits{where}.")
    screen.unseen(waits.unseen)


def show_trials(screen: Screen, trials: Trials) -> None:
    for review in trials.files:
        show_findings(screen, review)
    for each in trials.jobs:
        show(screen, each)
    screen.unseen(trials.unseen)


def show(screen: Screen, told: Explanation) -> None:
    _headline(screen, told, on_paper=told.on_paper)
    for note in told.notes:
        screen.say(note, indent=2)
    if told.seats:
        _seats(screen, told.seats)
    if told.nodes:
        screen.heading("Node by node")
        _nodes(screen, told.nodes)
    if told.changes:
        _changes(screen, told.changes, sure=not told.jobs_ahead_left_out)
    elif told.changes is not None:
        screen.gap()
        screen.say("Piton found no change to the job or to today's nodes that would start it.")
    screen.unseen(told.unseen)


def _headline(screen: Screen, told: JobState, *, on_paper: bool) -> None:
    if on_paper:
        verbs = {"Placed": "start now", "Failed": "fail", "Suspended": "be suspended"}
        state = f"would {verbs.get(told.state, 'wait')}"
    elif told.waiting_since and told.state == "Waiting":
        state = f"has waited {duration(time.time() - told.waiting_since)}"
    else:
        state = "has no status" if told.state == "Unseen" else f"is {told.state}"
    screen.heading(f"{told.job} {state}" + (f": {told.reason}" if told.reason else ""))
    if told.message:
        screen.say(told.message, indent=2)


def _seats(screen: Screen, seats: Sequence[Landing]) -> None:
    shown = seats if screen.wide else seats[:_SEATS]
    rows = [(str(each.rank), each.node, runs(each.chips) or "none") for each in shown]
    screen.gap()
    screen.table(rows, header=("RANK", "NODE", "CHIPS"), indent=2)
    if rest := seats[len(shown) :]:
        nodes = first_few(folded(each.node for each in rest), limit=_SEATS)
        screen.say(f"and {len(rest)} more on {nodes} ({_MORE})", indent=2)


def _nodes(screen: Screen, verdicts: Sequence[NodeVerdict]) -> None:
    by_cause: dict[str, dict[str, list[str]]] = {}
    for each in sorted(verdicts, key=lambda each: (not each.pods, naturally(each.node))):
        cause = each.objection or f"with room for {count(each.pods, 'pod')}"
        by_cause.setdefault(cause, {}).setdefault(each.detail, []).append(each.node)
    fitting = {f"with room for {count(each.pods, 'pod')}" for each in verdicts if each.pods}
    for cause, by_detail in by_cause.items():
        total = count(sum(map(len, by_detail.values())), "node")
        screen.say(Painted(total, "green" if cause in fitting else "yellow"), " ", cause, indent=2)
        groups = list(by_detail.items())
        shown = groups if screen.wide else groups[:_ROWS_PER_CAUSE]
        for detail, nodes in shown:
            names = folded(nodes)
            listed = first_few(names, limit=len(names) if screen.wide else _NAMES_PER_ROW)
            screen.say(listed + (f": {detail}" if detail else ""), indent=4, hang=6)
        if rest := sum(len(nodes) for _, nodes in groups[len(shown) :]):
            screen.say(f"and {rest} more ({_MORE})", indent=4)


def _changes(screen: Screen, changes: Sequence[Change], *, sure: bool) -> None:
    subject = "Any one of these" if changes[1:] else "This"
    effect = "start it" if sure else "make room for it"
    screen.heading(f"{subject} would {_ONCE_THERE_IS_ROOM if changes[0].then_waits else effect}")
    for number, change in enumerate(changes, start=1):
        steps = [step.message for step in change.steps]
        shown = steps[: None if screen.wide else _STEPS]
        shown += [f"{more} more ({_MORE})"] if (more := len(steps) - len(shown)) else []
        screen.say(f"{number}. ", "All of these:" if shown[1:] else shown[0], indent=2)
        for step in shown if shown[1:] else ():
            screen.say("- ", step, indent=5)
