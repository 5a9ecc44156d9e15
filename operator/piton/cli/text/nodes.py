"""`piton nodes`: a letter for each chip, or on a large cluster for each node."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from piton.cli.terminal import Cell, Painted, Screen
from piton.cli.text.units import folded, naturally, runs
from piton.cluster.wording import count, first_few
from piton.diagnostics.nodes import UNKNOWN, Chip, ChipMap, NodeChips
from piton.status.chip_states import ChipState

_GLYPHS: dict[str, Painted] = {
    ChipState.FREE: Painted(".", "green"),
    ChipState.USED: Painted("#", "blue"),
    ChipState.HELD: Painted("h", "cyan"),
    ChipState.SUB_HEALTHY: Painted("~", "yellow"),
    ChipState.FAULTY: Painted("X", "red", bold=True),
    ChipState.QUARANTINED: Painted("Q", "magenta", bold=True),
    ChipState.UNAVAILABLE: Painted("-"),
    UNKNOWN: Painted("?"),
}
_PARTLY_USED = Painted("+", "blue")
_WORST_FIRST = (ChipState.FAULTY, ChipState.QUARANTINED, ChipState.SUB_HEALTHY)
_MOST_ROWS, _FAILURES_SHOWN, _JOBS_SHOWN = 70, 20, 10

_Groups = dict[str, list[NodeChips]]


def show(screen: Screen, chips: ChipMap) -> None:
    groups: _Groups = {}
    for node in sorted(chips.nodes, key=lambda each: (naturally(each.group), naturally(each.name))):
        groups.setdefault(node.group, []).append(node)
    rows = {name: _rows(nodes, fold=not screen.wide) for name, nodes in groups.items()}
    if not groups:
        screen.say("No nodes with NPUs to show.")
    elif screen.wide or sum(len(each) + 2 for each in rows.values()) <= _MOST_ROWS:
        for name, nodes in groups.items():
            free = sum(chip.state == ChipState.FREE for node in nodes for chip in node.chips)
            known = all(chip.state != UNKNOWN for node in nodes for chip in node.chips)
            counts = count(len(nodes), "node") + (f", {count(free, 'chip')} free" if known else "")
            screen.heading(f"{name}: {counts}" if name else counts)
            screen.table(rows[name], indent=2)
    else:
        _overview(screen, groups)
    _legend(screen, chips.nodes)
    screen.unseen(chips.unseen)


def _rows(nodes: Sequence[NodeChips], *, fold: bool) -> list[list[Cell]]:
    """Neighbours that are alike share a row."""
    rows: list[list[Cell]] = []
    for _, alike in groupby(nodes, lambda each: (each.chips, each.notes) if fold else each.name):
        first, *_ = same = list(alike)
        glyphs, remarks = [_GLYPHS[chip.state] for chip in first.chips], "; ".join(_remarks(first))
        rows += [[name, glyphs, remarks] for name in folded(each.name for each in same)]
    return rows


def _remarks(node: NodeChips) -> Iterator[str]:
    yield from node.notes
    by_remark: dict[str, list[int]] = {}
    for chip in sorted(node.chips, key=lambda each: not each.fault):
        for remark in _about(chip):
            by_remark.setdefault(remark, []).append(chip.id)
    for remark, ids in by_remark.items():
        which = f"chip{'s' * (len(ids) > 1)} {runs(ids)} "
        yield remark if len(ids) == len(node.chips) else which + remark


def _about(chip: Chip) -> Iterator[str]:
    if chip.state == ChipState.QUARANTINED:
        yield "quarantined" + (f" {chip.code}" if chip.code else "")
    elif chip.fault:
        yield chip.fault + (f" {chip.code}" if chip.code else "")
    for job in chip.jobs:
        yield f"held for {job}" if chip.state == ChipState.HELD else job


def _overview(screen: Screen, groups: _Groups) -> None:
    nodes = [node for each in groups.values() for node in each]
    screen.heading(f"{len(nodes):,} nodes, one letter each. + is partly used.")
    _grid(screen, groups)
    troubled = [node for node in nodes if node.notes or any(chip.fault for chip in node.chips)]
    troubled.sort(key=lambda node: _worst(node) not in _WORST_FIRST)
    if rows := _rows(troubled, fold=True):
        screen.heading(f"{count(len(troubled), 'node')} to look at")
        screen.table(rows[:_FAILURES_SHOWN], indent=2)
        _more(screen, len(rows) - _FAILURES_SHOWN, "row")
    places: dict[str, list[str]] = {}
    for node in nodes:
        for job in (job for chip in node.chips for job in chip.jobs):
            places.setdefault(job, []).append(node.name)
    if largest := sorted(places.items(), key=lambda each: (-len(each[1]), each[0])):
        screen.heading(f"{count(len(largest), 'job')} with chips")
        jobs = [
            (job, f"{len(at):,}", first_few(folded(at), limit=2))
            for job, at in largest[:_JOBS_SHOWN]
        ]
        screen.table(jobs, indent=2)
        _more(screen, len(largest) - _JOBS_SHOWN, "job")
    screen.gap()
    screen.say("For each chip: piton nodes 'NAME*', or -o wide.")


def _more(screen: Screen, number: int, noun: str) -> None:
    if number > 0:
        screen.say(f"and {count(number, f'more {noun}')}", indent=2)


def _worst(node: NodeChips) -> str:
    states = {chip.state for chip in node.chips}
    if len(states) <= 1:
        return next(iter(states), ChipState.UNAVAILABLE)
    return next((each for each in _WORST_FIRST if each in states), "")


def _grid(screen: Screen, groups: _Groups) -> None:
    """Small groups stand side by side, and a large one runs over several lines."""
    label = min(max(map(len, groups)), screen.width // 2) + 1
    length = min(max(map(len, groups.values())), (screen.width - 2 - label) // 8 * 8)
    cells = []
    for name, nodes in groups.items():
        glyphs = [_GLYPHS.get(_worst(node), _PARTLY_USED) for node in nodes]
        for start in range(0, len(glyphs), length):
            part, title = glyphs[start : start + length], "" if start else name[: label - 1]
            cells.append(
                [Painted(title.ljust(label)), *part, Painted(" " * (length - len(part) + 2))]
            )
    across = max(screen.width // (label + length + 2), 1)
    for start in range(0, len(cells), across):
        screen.say(*cells[start : start + across], indent=2)


def _legend(screen: Screen, nodes: Iterable[NodeChips]) -> None:
    states = Counter(chip.state for node in nodes for chip in node.chips)
    line: list[Painted] = []
    screen.gap()
    for state, glyph in ((each, _GLYPHS[each]) for each in _GLYPHS if states[each]):
        entry = [glyph, Painted(f" {states[state]:,} {state.replace('_', '-')}   ")]
        if sum(len(each.text) for each in line + entry) > screen.width:
            screen.say(line)
            line = []
        line += entry
    if line:
        screen.say(line)
