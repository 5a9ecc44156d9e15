"""Prints nodes' records: one node's in full, or a row for each node that has one."""

from piton.api.causes import Cause
from piton.cli.terminal import Screen
from piton.cli.text.formats import duration, moment
from piton.diagnostics.node_records import NodeRecord, RecordEntry, describe_points
from piton.diagnostics.nodes import ChipMap

_HEADER = ("NODE", "POINTS", "FAILURES", "FAULTS", "LATEST (UTC)", "STATE")


def show_failing(screen: Screen, chips: ChipMap) -> None:
    records = {node.name: node.record for node in chips.nodes if node.record}
    if records:
        screen.table([[name, *_row(record)] for name, record in records.items()], header=_HEADER)
        screen.gap()
        screen.say("For a node's record: piton nodes NODE")
    else:
        screen.say("No node that you can see has a failure or a fault on record.")
    for name, record in records.items() if screen.wide else ():
        show_record(screen, name, record)
    screen.notes(chips.unseen)


def show_record(screen: Screen, node: str, record: NodeRecord) -> None:
    screen.heading(f"Record of {node}: {describe_points(record.points)} (times are in UTC)")
    rows = [(each.time, _describe(each)) for each in record.entries]
    if check := record.last_check:
        rows.append((check.time, f"Last check: {check.verdict}. {check.message}"))
    screen.table([(moment(at), text) for at, text in sorted(rows, key=lambda r: r[0])], indent=2)
    if record.check_due_after:
        screen.say(f"It is due for a check after {record.check_due_after}.", indent=2)


def _row(record: NodeRecord) -> list[str]:
    failures, check = sum(bool(each.job) for each in record.entries), record.last_check
    times = [each.time for each in (*record.entries, check) if each]
    states = {
        "out": record.is_out,
        "suspect": record.is_suspect,
        "closed for a check": record.check_due_after,
        f"check {check and check.verdict.lower()}": check,
    }
    figures = (record.points, failures, len(record.entries) - failures)
    state = ", ".join(name for name, holds in states.items() if holds)
    return [*(f"{each:g}" for each in figures), moment(max(times)), state]


def _describe(entry: RecordEntry) -> str:
    if entry.job:
        did = "hung" if entry.cause is Cause.HUNG else "crashed"
        first = "" if entry.rank is None else f", rank {entry.rank} first"
        text = f"Job {entry.job} {did} in attempt {entry.attempt}{first}"
    else:
        lasted = f"for {duration(entry.ended_at - entry.time)}" if entry.ended_at else "not over"
        text = f"Reported: {entry.fault}, {lasted}"
    worth = describe_points(entry.share) + ("" if entry.counts else ", no longer counted")
    return f"{text} ({worth})" if entry.share else text
