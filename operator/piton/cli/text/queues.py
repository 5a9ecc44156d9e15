"""Prints `piton queues`: a tree of queues for each resource, then the jobs that wait."""

import time
from itertools import groupby

from piton.api.base import format_time
from piton.cli.terminal import Screen
from piton.cli.text.formats import duration
from piton.cluster.wording import count
from piton.diagnostics.queues import Account, Queues, Waiter

_WAITERS_SHOWN = 10
_SETTINGS = ("tier", "weight", "cap")
_FIGURES = ("share", "used", "demand")
_WAITER_HEADER = ("#", "JOB", "CHIPS", "FOR", "REASON", "STARTS BY")


def show(screen: Screen, queues: Queues) -> None:
    for resource, accounts in groupby(queues.accounts, lambda each: each.resource):
        screen.heading(resource)
        _show_accounts(screen, list(accounts))
    for queue, group in groupby(queues.waiting, lambda each: each.queue):
        waiters = list(group)
        shown = waiters if screen.wide else waiters[:_WAITERS_SHOWN]
        screen.heading(f"Waiting in {queue}: {count(len(waiters), 'job')}")
        screen.table(list(map(_waiter, shown)), header=_WAITER_HEADER, indent=2)
        if more := len(waiters) - len(shown):
            screen.say(f"and {more} more (-o wide lists them all)", indent=2)
    knows_shares = any(each.share is not None for each in queues.accounts)
    if knows_shares and not all(each.place for each in queues.waiting):
        screen.gap()
        screen.say(
            "A job with no number is in nobody's way, and adds no demand. piton explain says why."
        )
    if not queues.waiting:
        screen.gap()
        screen.say("No job that you can see waits." if queues.unseen else "No job waits.")
    screen.notes(queues.unseen)


def _show_accounts(screen: Screen, accounts: list[Account]) -> None:
    """Parents come before their children."""
    settings = (*_SETTINGS, "deserved") if any(each.deserved for each in accounts) else _SETTINGS
    last_children = {each.parent: each.queue for each in accounts}
    rows, stems = [], dict[str | None, str]()
    for each in accounts:
        name, stems[each.queue] = each.queue, ""
        if (stem := stems.get(each.parent)) is not None:
            is_last = last_children[each.parent] == each.queue
            name = stem + ("`- " if is_last else "|- ") + name
            stems[each.queue] = stem + ("   " if is_last else "|  ")
        name += "" if each.state == "Open" else f" ({each.state})"
        rows.append([name, each.policy, *_cells(each, settings, "-"), *_cells(each, _FIGURES, "?")])
    header = tuple(map(str.upper, ("queue", "policy", *settings, *_FIGURES)))
    screen.table(rows, header=header, indent=2)


def _cells(account: Account, fields: tuple[str, ...], absent: str) -> list[str]:
    return [absent if (n := getattr(account, field)) is None else str(n) for field in fields]


def _waiter(each: Waiter) -> list[str]:
    waited = duration(time.time() - each.since)
    starts_by = format_time(each.latest_start) if each.latest_start else "unknown"
    return [str(each.place or "-"), each.job, str(each.devices), waited, each.reason, starts_by]
