"""Prints `piton nodes`: a letter for each chip, or on a large cluster for each node."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from itertools import groupby

from piton.api.share import ALL_CORES
from piton.cli.terminal import Cell, Painted, Screen
from piton.cli.text.formats import folded, natural_order, ranges
from piton.cli.text.node_records import show_record
from piton.cluster.wording import count, first_few
from piton.diagnostics.nodes import SHARED, UNKNOWN, Chip, ChipMap, NodeChips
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
_MAX_ROWS, _NOTABLE_SHOWN, _JOBS_SHOWN = 70, 20, 10

_Groups = dict[str, list[NodeChips]]


def show(screen: Screen, chips: ChipMap, named: Container[str] = ()) -> None:
    """The nodes that the user has `named` also get their record."""
    groups: _Groups = {}
    for node in sorted(chips.nodes, key=lambda n: (natural_order(n.group), natural_order(n.name))):
        groups.setdefault(node.group, []).append(node)
    rows = {name: _rows(nodes, fold=not screen.wide) for name, nodes in groups.items()}
    if not groups:
        screen.say("No nodes with NPUs to show.")
    elif screen.wide or sum(len(each) + 2 for each in rows.values()) <= _MAX_ROWS:
        for name, nodes in groups.items():
            free = sum(chip.state == ChipState.FREE for node in nodes for chip in node.chips)
            known = all(chip.state != UNKNOWN for node in nodes for chip in node.chips)
            known = known and not any(node.is_partial for node in nodes)
            counts = count(len(nodes), "node") + (f", {count(free, 'chip')} free" if known else "")
            screen.heading(f"{name}: {counts}" if name else counts)
            screen.table(rows[name], indent=2)
    else:
        _overview(screen, groups)
    _legend(screen, chips.nodes)
    _records(screen, chips.nodes, named)
    screen.notes(chips.unseen)


def _records(screen: Screen, nodes: Sequence[NodeChips], named: Container[str]) -> None:
    with_a_past = 0
    for node in nodes:
        if node.record and (screen.wide or node.name in named):
            show_record(screen, node.name, node.record)
        elif node.record:
            # A fault that lasts is on the map already.
            with_a_past += any(each.job or each.ended_at for each in node.record.entries)
    if with_a_past:
        screen.gap()
        screen.say(f"Earlier failures on {count(with_a_past, 'node')}: piton nodes --failing")


def _rows(nodes: Sequence[NodeChips], *, fold: bool) -> list[list[Cell]]:
    """With `fold`, neighbours in the same state share a row."""
    rows: list[list[Cell]] = []
    for _, alike in groupby(nodes, lambda each: (each.chips, each.notes) if fold else each.name):
        same = list(alike)
        glyphs = list(map(_glyph, same[0].chips))
        remarks = "; ".join(_node_remarks(same[0]))
        rows += [[name, glyphs, remarks] for name in folded(each.name for each in same)]
    return rows


def _glyph(chip: Chip) -> Painted:
    if chip.state == ChipState.USED and chip.shared and chip.shared.cores < ALL_CORES:
        return Painted(str(chip.shared.cores // 10), "blue")
    return _GLYPHS[chip.state]


def _node_remarks(node: NodeChips) -> Iterator[str]:
    yield from node.notes
    by_remark: dict[str, list[int]] = {}
    for chip in sorted(node.chips, key=lambda each: not each.fault):
        for remark in _chip_remarks(chip):
            by_remark.setdefault(remark, []).append(chip.id)
    last: list[int] = []
    for remark, ids in by_remark.items():
        which = f"chip{'s' * (len(ids) > 1)} {ranges(ids)} "
        # A shared chip has several remarks, and is named once.
        is_named = ids == last and SHARED in node.notes
        yield remark if len(ids) == len(node.chips) or is_named else which + remark
        last = ids


def _chip_remarks(chip: Chip) -> Iterator[str]:
    problem = "quarantined" if chip.state == ChipState.QUARANTINED else chip.fault
    if problem:
        problem += f" ({chip.reason})" if chip.reason else ""
        yield f"{problem} {chip.code}" if chip.code else problem
    if full := chip.shared:
        of_all = f" of {full.all_memory:,}" if full.all_memory else ""
        yield f"{full.cores}% and {full.memory:,}{of_all} MiB, {full.policy}"
    for job in chip.jobs:
        yield f"held for {job}" if chip.state == ChipState.HELD else job


def _overview(screen: Screen, groups: _Groups) -> None:
    nodes = [node for each in groups.values() for node in each]
    screen.heading(f"{len(nodes):,} nodes, one letter each. + is partly used.")
    _grid(screen, groups)
    notable = [
        node for node in nodes if {*node.notes} - {SHARED} or any(chip.fault for chip in node.chips)
    ]
    notable.sort(key=lambda node: _node_state(node) not in _WORST_FIRST)
    if rows := _rows(notable, fold=True):
        screen.heading(f"{count(len(notable), 'node')} to look at")
        screen.table(rows[:_NOTABLE_SHOWN], indent=2)
        _more(screen, len(rows) - _NOTABLE_SHOWN, "row")
    nodes_by_job: dict[str, list[str]] = {}
    for node in nodes:
        for job in (job for chip in node.chips for job in chip.jobs):
            nodes_by_job.setdefault(job, []).append(node.name)
    if largest := sorted(nodes_by_job.items(), key=lambda each: (-len(each[1]), each[0])):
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


def _node_state(node: NodeChips) -> str:
    """The state that all its chips share, or else the worst fault, or else "" for partly used."""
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
        glyphs = [_GLYPHS.get(_node_state(node), _PARTLY_USED) for node in nodes]
        for start in range(0, len(glyphs), length):
            title = "" if start else name[: label - 1]
            part = glyphs[start : start + length]
            padding = " " * (length - len(part) + 2)
            cells.append([Painted(title.ljust(label)), *part, Painted(padding)])
    across = max(screen.width // (label + length + 2), 1)
    for start in range(0, len(cells), across):
        screen.say(*cells[start : start + across], indent=2)


def _legend(screen: Screen, nodes: Sequence[NodeChips]) -> None:
    states = Counter(chip.state for node in nodes for chip in node.chips)
    line: list[Painted] = []
    screen.gap()
    for state in (each for each in _GLYPHS if states[each]):
        entry = [_GLYPHS[state], Painted(f" {states[state]:,} {state.replace('_', '-')}   ")]
        if sum(len(each.text) for each in line + entry) > screen.width:
            screen.say(line)
            line = []
        line += entry
    if line:
        screen.say(line)
    if any(chip.shared for node in nodes for chip in node.chips):
        screen.say("A digit is the tenths of a shared chip's cores that are booked.")
