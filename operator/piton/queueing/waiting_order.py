"""The order in which waiting gangs are tried, for one resource."""

from collections import Counter, deque
from collections.abc import Container, Mapping, Sequence

from piton.api.base import Key
from piton.queueing.share_arithmetic import Claimant, Pool, job_shares


def waiting_order(
    shares: Mapping[str, int],
    pools: Mapping[str, Pool],
    claimants: Sequence[Claimant],
    waiting: Container[Key],
) -> list[Claimant]:
    """Gangs within their queue's share go first. Each pick counts as placed for the next."""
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

    def between_queues(job: Claimant) -> tuple[object, ...]:
        rules, used, share = pools[job.queue].rules, by_queue[job.queue], shares[job.queue]
        fullness = used / max(share, 1) if rules.is_fair else 0
        return used + job.minimum > share, rules.serving_order, fullness, job.precedence

    for job in sorted(claimants, key=lambda each: (is_unentitled(each), each.precedence)):
        if job.key in waiting:
            lane = job.user if takes_turns(job) else ""
            lanes.setdefault(job.queue, {}).setdefault(lane, deque()).append(job)
        else:
            by_queue[job.queue] += job.used
            by_user[job.queue, job.user] += job.used

    def head_of(queue: str) -> deque[Claimant]:
        return min(filter(None, lanes[queue].values()), key=lambda lane: inside_queue(lane[0]))

    order, heads = [], {queue: head_of(queue) for queue in lanes}
    while heads:
        job = min(heads.values(), key=lambda lane: between_queues(lane[0])).popleft()
        order.append(job)
        by_queue[job.queue] += job.minimum
        by_user[job.queue, job.user] += job.minimum
        if any(lanes[job.queue].values()):
            heads[job.queue] = head_of(job.queue)
        else:
            del heads[job.queue]
    return order
