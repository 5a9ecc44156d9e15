"""Prints `piton queues`: a table of queues for each resource, then the jobs that wait."""

import time
from itertools import groupby

from piton.cli.terminal import Screen
from piton.cli.text.formats import duration
from piton.cluster.wording import count
from piton.diagnostics.queues import Account, Queues, Waiter

_WAITERS_SHOWN = 10
_QUEUE_HEADER = ("QUEUE", "POLICY", "TIER", "WEIGHT", "CAP", "SHARE", "USED", "DEMAND")
_WAITER_HEADER = ("#", "JOB", "CHIPS", "FOR", "REASON")


def show(screen: Screen, queues: Queues) -> None:
    for resource, accounts in groupby(queues.accounts, lambda each: each.resource):
        screen.heading(resource)
        screen.table(list(map(_account, accounts)), header=_QUEUE_HEADER, indent=2)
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


def _account(each: Account) -> list[str]:
    name = each.queue if each.state == "Open" else f"{each.queue} ({each.state})"
    settings = ("-" if n is None else str(n) for n in (each.tier, each.weight, each.cap))
    figures = ("?" if n is None else str(n) for n in (each.share, each.used, each.demand))
    return [name, each.policy, *settings, *figures]


def _waiter(each: Waiter) -> list[str]:
    waited = duration(time.time() - each.since)
    return [str(each.place or "-"), each.job, str(each.devices), waited, each.reason]
