"""Prints `piton explain`: for one job, for the jobs in some files, or for all that wait."""

import time
from collections.abc import Sequence

from piton.cli.terminal import Painted, Screen
from piton.cli.text.check import show_findings
from piton.cli.text.formats import duration, folded, natural_order, ranges
from piton.cluster.wording import count, first_few
from piton.diagnostics.explain.change import Change
from piton.diagnostics.explain.explanation import Explanation, JobState, Landing, NodeVerdict, Waits
from piton.diagnostics.explain.trials import Trials

_ROWS_PER_CAUSE, _NAMES_PER_ROW, _STEPS_SHOWN, _SEATS_SHOWN = 5, 4, 8, 8
_MORE = "-o wide lists them all"


def show_waits(screen: Screen, waits: Waits) -> None:
    for each in waits.jobs:
        _headline(screen, each, simulated=False)
    if not waits.jobs:
        where = f" in namespace {waits.namespace}. -A looks in all" if waits.namespace else ""
        screen.say(f"No job waits{where}.")
    screen.notes(waits.unseen)


def show_trials(screen: Screen, trials: Trials) -> None:
    for review in trials.files:
        show_findings(screen, review)
    for each in trials.jobs:
        show(screen, each)
    screen.notes(trials.unseen)


def show(screen: Screen, job: Explanation) -> None:
    _headline(screen, job, simulated=job.on_paper)
    for note in job.notes:
        screen.say(note, indent=2)
    if job.seats:
        _seats(screen, job.seats)
    if job.nodes:
        screen.heading("Node by node")
        _nodes(screen, job.nodes)
    if job.changes:
        _changes(screen, job.changes, is_sure=not job.jobs_ahead_left_out)
    elif job.changes is not None:
        screen.gap()
        screen.say("Piton found no change to the job or to today's nodes that would start it.")
    screen.notes(job.unseen)


def _headline(screen: Screen, job: JobState, *, simulated: bool) -> None:
    if simulated:
        verbs = {"Placed": "start now", "Failed": "fail", "Suspended": "be suspended"}
        state = f"would {verbs.get(job.state, 'wait')}"
    elif job.waiting_since and job.state == "Waiting":
        state = f"has waited {duration(time.time() - job.waiting_since)}"
    else:
        state = "has no status" if job.state == "Unseen" else f"is {job.state}"
    screen.heading(f"{job.job} {state}" + (f": {job.reason}" if job.reason else ""))
    if job.message:
        screen.say(job.message, indent=2)


def _seats(screen: Screen, seats: Sequence[Landing]) -> None:
    shown = seats if screen.wide else seats[:_SEATS_SHOWN]
    rows = [(str(each.rank), each.node, ranges(each.chips) or "none") for each in shown]
    screen.gap()
    screen.table(rows, header=("RANK", "NODE", "CHIPS"), indent=2)
    if rest := seats[len(shown) :]:
        nodes = first_few(folded(each.node for each in rest), limit=_SEATS_SHOWN)
        screen.say(f"and {len(rest)} more on {nodes} ({_MORE})", indent=2)


def _nodes(screen: Screen, verdicts: Sequence[NodeVerdict]) -> None:
    by_cause: dict[str, dict[str, list[str]]] = {}
    for each in sorted(verdicts, key=lambda each: (not each.pods, natural_order(each.node))):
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


def _changes(screen: Screen, changes: Sequence[Change], *, is_sure: bool) -> None:
    subject = "Any one of these" if len(changes) > 1 else "This"
    effect = "start it" if is_sure else "make room for it"
    if changes[0].then_waits:
        effect = "let it start once there is room"
    screen.heading(f"{subject} would {effect}")
    for number, change in enumerate(changes, start=1):
        steps = [step.message for step in change.steps]
        if not screen.wide and len(steps) > _STEPS_SHOWN:
            steps[_STEPS_SHOWN:] = [f"{len(steps) - _STEPS_SHOWN} more ({_MORE})"]
        screen.say(f"{number}. ", "All of these:" if len(steps) > 1 else steps[0], indent=2)
        if len(steps) > 1:
            for step in steps:
                screen.say("- ", step, indent=5)
