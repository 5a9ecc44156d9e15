"""The order in which waiting gangs are tried, for one resource."""

from collections import defaultdict, deque
from collections.abc import Container, Mapping, Sequence
from itertools import pairwise
from operator import itemgetter

from piton.api.base import Key
from piton.api.quantity import Tally
from piton.queueing.share_arithmetic import Claimant, Pool, job_shares, levels, rules_at, summed_up

_Lane = deque[Claimant]


def waiting_order(
    shares: Mapping[str, int],
    pools: Mapping[str, Pool],
    claimants: Sequence[Claimant],
    waiting: Container[Key],
) -> list[Claimant]:
    """Gangs within their queue's share go first. Each pick counts as placed for the next.

    Two gangs are compared at the level where their queues' paths part.
    """
    due = job_shares(shares, pools, claimants)
    by_queue, by_user = Tally[str](), Tally[tuple[str, str]]()
    lanes: dict[str, dict[str, _Lane]] = {}  # By queue, then by user if they take turns.

    def takes_turns(job: Claimant) -> bool:
        """Whether the queue's users take turns. If not, it is first come, first served."""
        rules = pools[job.queue].rules
        return rules.is_fair and not rules.in_strict_order

    def is_unentitled(job: Claimant) -> bool:
        return takes_turns(job) and not due[job.key]

    def inside_queue(job: Claimant) -> tuple[object, ...]:
        return is_unentitled(job), by_user[job.queue, job.user], job.precedence

    for job in sorted(claimants, key=lambda each: (is_unentitled(each), each.precedence)):
        if job.key in waiting:
            lane = job.user if takes_turns(job) else ""
            lanes.setdefault(job.queue, {}).setdefault(lane, deque()).append(job)
        else:
            by_queue[job.queue] += job.used
            by_user[job.queue, job.user] += job.used

    def head_of(queue: str) -> _Lane | None:
        filled = filter(None, lanes[queue].values())
        return min(filled, key=lambda lane: inside_queue(lane[0]), default=None)

    order, contest = [], _Contest(shares, pools, by_queue)
    for queue in lanes:
        contest.enter(queue, head_of(queue))
    while first := contest.winner():
        order.append(job := first.popleft())
        by_user[job.queue, job.user] += job.minimum
        contest.enter(job.queue, head_of(job.queue), taken=job.minimum)
    return order


class _Contest:
    """Each queue puts a lane forward, and each parent the best of its children's."""

    def __init__(
        self, shares: Mapping[str, int], pools: Mapping[str, Pool], use: Mapping[str, float]
    ) -> None:
        self._shares, self._pools, self._use = shares, pools, summed_up(pools, use)
        self._entries: dict[str, dict[str, tuple[tuple[object, ...], _Lane]]] = defaultdict(dict)
        """By parent and child: the child's rank, and its lane."""

    def winner(self, parent: str = "") -> _Lane | None:
        entries = self._entries[parent].values()
        return min(entries, key=itemgetter(0))[1] if entries else None

    def enter(self, queue: str, lane: _Lane | None, taken: float = 0) -> None:
        for level, parent in pairwise((*levels(self._pools, queue), "")):
            self._use[level] += taken
            if lane:
                self._entries[parent][level] = self._rank(level, lane[0]), lane
            else:
                del self._entries[parent][level]
            lane = self.winner(parent) if parent else None

    def _rank(self, level: str, job: Claimant) -> tuple[object, ...]:
        rules, used, share = rules_at(self._pools, level), self._use[level], self._shares[level]
        fullness = used / max(share, 1) if rules.is_fair else 0
        return used + job.minimum > share, rules.serving_order, fullness, job.precedence
