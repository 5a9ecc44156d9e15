"""Prints `piton explain`: for one job, for the jobs in some files, or for all that wait."""

import re
import time
from collections.abc import Sequence

from piton.api.names import VENDOR_PREFIX
from piton.cli.terminal import Painted, Screen
from piton.cli.text.check import show_findings
from piton.cli.text.formats import duration, folded, natural_order, ranges
from piton.cluster.wording import count, first_few
from piton.diagnostics.explain.change import Change
from piton.diagnostics.explain.explanation import Explanation, JobState, Landing, NodeVerdict, Waits
from piton.diagnostics.explain.idle import IdleChips
from piton.diagnostics.explain.trials import Trials

_ROWS_PER_CAUSE, _NAMES_PER_ROW, _STEPS_SHOWN, _SEATS_SHOWN, _JOBS_SHOWN = 5, 4, 8, 8, 6
_MORE = "-o wide lists them all"
_PLACE = re.compile(r"It is number \d+( of \d+)? waiting in ")
_FIGURE = re.compile(r"(?<![\w./-])\d+(?![\w/-])")


def show_waits(screen: Screen, waits: Waits) -> None:
    if waits.idle is not None:
        _idle(screen, waits.idle)
    groups: dict[object, list[JobState]] = {}
    for each in waits.jobs:
        groups.setdefault(_likeness(each), []).append(each)
    for jobs in sorted(groups.values(), key=len, reverse=True):
        if len(jobs) > 1:
            _group(screen, jobs)
        else:
            _headline(screen, jobs[0], simulated=False)
    if not waits.jobs:
        where = f" in namespace {waits.namespace}. -A looks in all" if waits.namespace else ""
        screen.gap()
        screen.say(f"No job waits{where}.")
    screen.notes(waits.unseen)


def _idle(screen: Screen, idle: Sequence[IdleChips]) -> None:
    total = sum(each.chips for each in idle)
    screen.heading(f"{total or 'No'} {'chips are' if total > 1 else 'chip is'} idle")
    is_mixed = len({each.resource for each in idle}) > 1
    kinds = ([each.resource.removeprefix(VENDOR_PREFIX)] if is_mixed else [] for each in idle)
    rows = [[str(each.chips), *kind, each.message] for each, kind in zip(idle, kinds, strict=True)]
    screen.table(rows, indent=2)


def _likeness(job: JobState) -> object:
    """A message begins with what the job needs. Its later figures were written at any time."""
    needs, _, rest = _PLACE.sub("", job.message).partition("; ")
    return job.state, job.reason, needs, _FIGURE.sub("", rest)


def _group(screen: Screen, jobs: Sequence[JobState]) -> None:
    jobs = sorted(jobs, key=lambda job: (job.waiting_since or 0, natural_order(job.job)))
    first, names = jobs[0], [each.job for each in jobs]
    state = "have no status" if first.state == "Unseen" else f"are {first.state}"
    if first.waiting_since and first.state == "Waiting":
        state = f"have waited up to {duration(time.time() - first.waiting_since)}"
    screen.heading(f"{len(jobs)} jobs {state}" + (f": {first.reason}" if first.reason else ""))
    is_cut = not screen.wide and len(names) > _JOBS_SHOWN
    listed = first_few(names, limit=_JOBS_SHOWN) + f" ({_MORE})" if is_cut else ", ".join(names)
    screen.say(listed, indent=2)
    # The newest job's message is the likeliest to be current.
    screen.say(_PLACE.sub("They wait in ", jobs[-1].message), indent=2)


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
