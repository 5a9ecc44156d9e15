"""The order in which waiting gangs are tried, for one resource."""

from collections import Counter, defaultdict, deque
from collections.abc import Container, Mapping, Sequence
from itertools import pairwise
from operator import itemgetter

from piton.api.base import Key
from piton.queueing.share_arithmetic import Claimant, Pool, job_shares, levels, rules_at, summed_up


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
    by_queue, by_user = Counter[str](), Counter[tuple[str, str]]()
    lanes: dict[str, dict[str, deque[Claimant]]] = {}  # By queue, then by user if they take turns.

    def takes_turns(job: Claimant) -> bool:
        """Whether the queue's users take turns. If not, it is first come, first served."""
        rules = pools[job.queue].rules
        return rules.is_fair and not rules.in_strict_order

    def is_unentitled(job: Claimant) -> bool:
        return takes_turns(job) and not due[job.key]

    def inside_queue(job: Claimant) -> tuple[object, ...]:
        return is_unentitled(job), by_user[job.queue, job.user], job.precedence

    def among_siblings(level: str, job: Claimant) -> tuple[object, ...]:
        rules, used, share = rules_at(pools, level), by_level[level], shares[level]
        fullness = used / max(share, 1) if rules.is_fair else 0
        return used + job.minimum > share, rules.serving_order, fullness, job.precedence

    for job in sorted(claimants, key=lambda each: (is_unentitled(each), each.precedence)):
        if job.key in waiting:
            lane = job.user if takes_turns(job) else ""
            lanes.setdefault(job.queue, {}).setdefault(lane, deque()).append(job)
        else:
            by_queue[job.queue] += job.used
            by_user[job.queue, job.user] += job.used

    by_level = summed_up(pools, by_queue)
    # By parent and child: the lane that the child would serve next, and its rank among siblings.
    heads: dict[str, dict[str, tuple[tuple[object, ...], deque[Claimant]]]] = defaultdict(dict)

    def next_under(parent: str) -> deque[Claimant] | None:
        return min(heads[parent].values(), key=itemgetter(0))[1] if heads[parent] else None

    def nominate(queue: str) -> None:
        filled = filter(None, lanes[queue].values())
        lane = min(filled, key=lambda each: inside_queue(each[0]), default=None)
        for level, parent in pairwise((*levels(pools, queue), "")):
            if lane:
                heads[parent][level] = among_siblings(level, lane[0]), lane
            else:
                del heads[parent][level]
            lane = next_under(parent) if parent else None

    for queue in lanes:
        nominate(queue)
    order = []
    while first := next_under(""):
        order.append(job := first.popleft())
        for level in levels(pools, job.queue):
            by_level[level] += job.minimum
        by_user[job.queue, job.user] += job.minimum
        nominate(job.queue)
    return order
