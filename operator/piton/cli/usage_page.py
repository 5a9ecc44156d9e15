"""`piton usage` as an HTML page: each chip resource by day, and then by queue or namespace."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date

from piton.cli.page import cards, document, lane, tag
from piton.cli.text.formats import chip_hours
from piton.cli.text.usage import HEADER, NOTHING, by_resource, cells, figures, period, title
from piton.diagnostics.usage import Day, Team, Usage

# Each has the timeline's colour for the same thing.
_LANES = (
    ("used", "chip_hours", "running"),
    ("lost", "lost_chip_hours", "stalled"),
    ("waited", "waited_chip_hours", "waiting"),
)


def page(usage: Usage) -> str:
    return document(title(usage), _body(usage), usage.unseen)


def _body(usage: Usage) -> Iterator[str]:
    yield tag("p", period(usage))
    if not usage.teams:
        yield tag("p", NOTHING)
    for resource, teams in by_resource(usage):
        yield tag("h2", resource)
        yield cards(zip(("Used", "Lost", "Waited"), figures(teams), strict=True))
        yield tag("div", *_chart([d for d in usage.days if d.resource == resource]), class_="days")
        yield _table(usage.by, teams)


def _chart(days: Sequence[Day]) -> Iterator[str]:
    """Each lane has its own scale, as losses are small beside use."""
    numbered = {}
    for day in days:
        with suppress(ValueError):
            numbered[date.fromisoformat(day.day).toordinal()] = day
    first = min(numbered, default=0)
    width = 100 / (max(numbered, default=0) - first + 1)
    for name, field, colour in _LANES:
        most = max(getattr(each, field) for each in days)
        bars = (
            tag(
                "span",
                class_=colour,
                style=f"left:{(number - first) * width:.3f}%;width:{width * 0.9:.3f}%;"
                f"height:{100 * hours / most:.1f}%",
                title=f"{day.day}: {chip_hours(hours)} chip-hours {name}",
            )
            for number, day in numbered.items()
            if (hours := getattr(day, field)) > 0
        )
        yield lane(name, bars, f"peak {chip_hours(most)}")
    yield tag("div", tag("span", days[0].day), tag("span", days[-1].day), class_="axis quiet")


def _table(by: str, teams: Sequence[Team]) -> str:
    rows = [tag("tr", *(tag("th", each.capitalize()) for each in (by, "", *HEADER)))]
    for each in teams:
        name, *rest = cells(each.name, each, wide=True)
        share = 100 * each.chip_hours / (teams[0].chip_hours or 1)
        bar = tag("div", class_="running", style=f"width:{share:.1f}%")
        rows.append(tag("tr", *(tag("td", cell) for cell in (name, bar, *rest))))
    return tag("table", *rows, class_="teams")
