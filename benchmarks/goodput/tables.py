"""A study as Markdown tables."""

from statistics import mean, median

from benchmarks.goodput.assumptions import HOUR
from benchmarks.goodput.outcome import LOSSES, Count
from benchmarks.goodput.study import MAIN, Column
from benchmarks.goodput.targets import lost_ratios

_RATIO = "Detect and locate, against without"


def mean_hours(outcomes, use):
    """Means add up to the whole, and medians would not."""
    return mean(each.seconds[use] for each in outcomes) / HOUR


def main_table(study):
    columns, without = study.main.values(), study.main[Column.WITHOUT]
    yield from _head("", *study.main)
    yield _row("Effective training time: median (range)", *map(_effective, columns))
    for use in LOSSES:
        yield _row(f"{use}: mean hours", *(f"{mean_hours(each, use):.1f}" for each in columns))
    for what in Count:
        means = (mean(each.counts[what] for each in column) for column in columns)
        yield _row(f"{what}: mean", *(f"{each:.1f}" for each in means))
    yield _row(_RATIO, *(_ratio(each, without) for each in columns))


def variant_table(study):
    seeds, without = len(study.alone[Column.NEITHER]), study.main[Column.WITHOUT]
    as_given = {column: outcomes[:seeds] for column, outcomes in study.main.items()}
    title = "Effective training time, " + (f"first {seeds} seeds" if seeds > 1 else "first seed")
    yield from _head(title, *MAIN, _RATIO)
    for name, table in ({"As above": as_given} | study.variants).items():
        ratio = _ratio(table[Column.BOTH], table[Column.WITHOUT])
        yield _row(name, *map(_effective, table.values()), ratio)
    for column, outcomes in study.alone.items():
        yield _row(column, "", "", _effective(outcomes), _ratio(outcomes, without))


def _effective(outcomes):
    return _spread([100 * each.effective for each in outcomes], ".1f", "%")


def _ratio(outcomes, without):
    ratios = lost_ratios(outcomes, without)
    return _spread(ratios, ".2f") if ratios else ""


def _spread(values, form, unit=""):
    ends = f" ({min(values):{form}} to {max(values):{form}})" if values[1:] else ""
    return f"{median(values):{form}}{unit}{ends}"


def _head(*cells):
    return _row(*cells), "|" + "---|" * len(cells)


def _row(*cells):
    return f"| {' | '.join(cells)} |"
