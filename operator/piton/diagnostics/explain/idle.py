"""Why is the cluster idle? Counts the chips that do no job's work, by cause."""

from collections import Counter
from collections.abc import Iterator

from piton.api.base import Key, Wire
from piton.api.reasons import Reason
from piton.cluster.hardware.families import Family
from piton.cluster.health.standing import OUT, is_out
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import first_few
from piton.queueing.queue_limits import unused_guarantees
from piton.status.chip_states import ChipState, chip_states
from piton.workloads.lookup import all_gangs

_AT_A_LIMIT = (Reason.QUEUE_FULL, Reason.ALLOTMENT_FULL, Reason.BORROWING_LIMIT)
_DESCRIPTIONS = {
    ChipState.QUARANTINED: "quarantined",
    ChipState.FAULTY: "faulty",
    ChipState.SUB_HEALTHY: "sub-healthy",
    ChipState.UNAVAILABLE: "cordoned, not Ready, without health data or withheld by the plugin",
    ChipState.HELD: "held for a job that starts or restarts, or as a warm spare",
}


class IdleChips(Wire):
    resource: str
    cause: str
    """leftover, guaranteed, or one of the states of `piton nodes` other than used."""
    chips: int
    message: str
    """Completes "8 chips are ..."."""


def idle_chips(snapshot: Snapshot) -> Iterator[IdleChips]:
    for family in Family:
        for (cause, message), chips in (+_by_cause(snapshot, family)).most_common():
            yield IdleChips(resource=family.resource, cause=cause, chips=chips, message=message)


def _by_cause(snapshot: Snapshot, family: Family) -> Counter[tuple[str, str]]:
    idle, free = Counter[tuple[str, str]](), 0
    leftovers = [each for each in snapshot.leftovers if each.pod.requirements.family is family]
    left = {(each.pod.node, chip) for each in leftovers for chip in each.pod.chips}
    jobs = first_few(sorted({str(each.job) for each in leftovers}))
    for node in (each for each in snapshot.cache.our_nodes() if each.family is family):
        capacity = snapshot.capacity(node, Key("", ""))
        for chip, state in chip_states(snapshot, node).items():
            if (node.name, chip) in left:
                idle["leftover", f"kept by pods of job {jobs}, which ended"] += 1
            elif state is ChipState.FREE:
                free += 1
            elif state is ChipState.HELD and capacity.reservation:
                idle[state, capacity.reservation] += 1
            elif chip not in capacity.used and chip not in capacity.divided:
                is_kept_out = state is ChipState.UNAVAILABLE and is_out(node)
                idle[state, OUT if is_kept_out else _DESCRIPTIONS[state]] += 1
    for queue, unused in unused_guarantees(snapshot, family.resource).items() if free else ():
        idle["guaranteed", f"guaranteed to Queue {queue}"] = (chips := min(int(unused), free))
        free -= chips
    idle[ChipState.FREE, _why_free(snapshot, family)] = free
    return idle


def _why_free(snapshot: Snapshot, family: Family) -> str:
    gangs = (g for g in snapshot.once(all_gangs).values() if g.terms.resource == family.resource)
    waiting = [g for g in gangs if g.status.is_unplaced or g.status.backlog or g.status.replacing]
    if not waiting:
        return "free, and no job waits for them"
    capped = (g for g in waiting if (g.status.backlog or g.status).reason in _AT_A_LIMIT)
    if queues := sorted({gang.group.queue for gang in capped}):
        return f"free, but Queue {first_few(queues)} is at its limit"
    return "free, but no waiting job can use them"
