"""Each target beside what was reached."""

from statistics import median
from typing import NamedTuple

from benchmarks.goodput.outcome import Count
from benchmarks.goodput.study import Column


class Target(NamedTuple):
    measure: str
    figure: float
    limit: float
    is_required: bool = True
    """Whether a miss fails the command."""

    @property
    def holds(self):
        return self.figure <= self.limit

    def __str__(self):
        cells = self.measure, f"{self.figure:.3g}", f"{self.limit:.3g}"
        return f"| {' | '.join(cells)} | {'yes' if self.holds else '**no**'} |"


def lost_ratios(outcomes, without):
    """Seed by seed, the time lost to detecting and locating over that without the features."""
    pairs = zip(outcomes, without, strict=False)
    return [a.detect_and_locate / b.detect_and_locate for a, b in pairs if b.detect_and_locate]


def targets_of(study):
    both, without = study.main[Column.BOTH], study.main[Column.WITHOUT]
    if ratios := lost_ratios(both, without):
        what = "Detect and locate: times that without the features"
        yield Target(what, median(ratios), 1 / 3, is_required=False)
    lost = (1 - median(each.effective for each in column) for column in (both, without))
    yield Target("Share of the time lost with both, against that without", *lost)
    tables = (study.main, study.alone, *study.variants.values())
    every = {id(each): each for table in tables for column in table.values() for each in column}
    good = sum(each.counts[Count.GOOD_OUT] for each in (*every.values(), study.quiet))
    yield Target("Good nodes taken out, in all replays", good, 0)
    yield Target("Restarts in a run without incidents", study.quiet.counts[Count.RESTARTS], 0)
    if real := study.alone.get(Column.NEITHER):
        gap = max(abs(a.effective - b.effective) for a, b in zip(real, without, strict=False))
        yield Target("Points between the plain model and Piton with neither", 100 * gap, 0.5)
