"""Prints `piton doctor`: a row for each finding, with its nodes and its fix."""

from piton.cli.terminal import Cell, Painted, Screen
from piton.cli.text.formats import folded
from piton.cluster.wording import count, first_few
from piton.diagnostics.doctor.diagnosis import Diagnosis
from piton.diagnostics.doctor.findings import Outcome

_COLOURS = {Outcome.OK: "green", Outcome.WARNING: "yellow", Outcome.PROBLEM: "red"}
_TITLES = {"crds": "CRDs", "health": "Health data", "checks": "Node checks"}
_NAMES_SHOWN = 6


def show(screen: Screen, diagnosis: Diagnosis) -> None:
    rows: list[list[Cell]] = []
    for each in diagnosis.findings:
        title = _TITLES.get(each.check) or each.check.title()
        rows.append([Painted(each.outcome, _COLOURS.get(each.outcome)), title, each.message])
        if names := folded(each.nodes):
            limit = len(names) if screen.wide else _NAMES_SHOWN
            rows.append(["", "", first_few(names, limit=limit)])
        if each.fix:
            rows.append(["", "", f"Fix: {each.fix}"])
    screen.table(rows)
    totals = [count(diagnosis.count(each), each) for each in (Outcome.PROBLEM, Outcome.WARNING)]
    if unknown := diagnosis.count(Outcome.UNKNOWN):
        totals.append(f"{unknown} not checked")
    screen.gap()
    screen.say(", ".join(totals) + ".")
    screen.notes(diagnosis.unseen)
