"""Prints `piton usage`, as a table or as the rows of a CSV file. The page has the same table."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from piton.accounting.chip_time import day_of
from piton.cli.terminal import CsvRow, Screen
from piton.cli.text.formats import chip_hours, moment
from piton.cluster.wording import first_few
from piton.diagnostics.usage import ChipHours, Team, Usage

HEADER = ("USED", "LOST", "WAITED", "LOST TO")
NOTHING = "No chips were used or waited for on these days."
_CAUSES_NAMED = 2


def title(usage: Usage) -> str:
    return f"Chip-hours by {usage.by}" + (f", in {usage.namespace}" if usage.namespace else "")


def period(usage: Usage) -> str:
    text = f"From {usage.first_day} 00:00 to {moment(usage.read_at)[:-3]} UTC."
    earliest = usage.days[0].day if usage.days else ""
    return text + (f" Nothing is on record before {earliest}." * (earliest > usage.first_day))


def by_resource(usage: Usage) -> Iterator[tuple[str, list[Team]]]:
    for resource, teams in groupby(usage.teams, lambda each: each.resource):
        yield resource, list(teams)


def figures(parts: Sequence[ChipHours]) -> tuple[str, str, str]:
    """Used, lost and waited, of all of them together."""
    return (
        chip_hours(sum(each.chip_hours for each in parts)),
        chip_hours(sum(each.lost_chip_hours for each in parts)),
        chip_hours(sum(each.waited_chip_hours for each in parts)),
    )


def cells(name: str, part: ChipHours, *, wide: bool) -> tuple[str, ...]:
    causes = [f"{cause} {chip_hours(hours)}" for cause, hours in part.lost_by_cause.items()]
    named = first_few(causes, limit=len(causes) if wide else _CAUSES_NAMED)
    return name or "-", *figures([part]), named


def show(screen: Screen, usage: Usage) -> None:
    screen.heading(title(usage))
    screen.say(period(usage))
    if not usage.teams:
        screen.say(NOTHING)
    for resource, teams in by_resource(usage):
        screen.heading(resource)
        rows = [cells(each.name, each, wide=screen.wide) for each in teams]
        rows += [("(all)", *figures(teams), "")] * (len(teams) > 1)
        screen.table(rows, header=(usage.by.upper(), *HEADER), indent=2)
        if screen.wide:
            screen.gap()
            days = [cells(d.day, d, wide=True) for d in usage.days if d.resource == resource]
            screen.table(days, header=("DAY", *HEADER), indent=2)
    screen.notes(usage.unseen)


def as_rows(usage: Usage) -> Iterator[CsvRow]:
    """The columns of the causes come last, as only those that occur are there."""
    causes = sorted({cause for each in usage.teams for cause in each.lost_by_cause})
    columns = ("resource", "chip_hours", "lost_chip_hours", "waited_chip_hours")
    yield usage.by, *columns, "first_day", "last_day", *(f"lost_to_{each}" for each in causes)
    for each in usage.teams:
        values = (getattr(each, column) for column in columns)
        lost = (each.lost_by_cause.get(cause, 0) for cause in causes)
        yield each.name, *values, usage.first_day, day_of(usage.read_at), *lost
