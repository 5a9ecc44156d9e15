"""The seats with which a waiting gang could start, within its queue's limits."""

from collections.abc import Mapping
from itertools import accumulate

from piton.api.gang import Notice, Seat
from piton.api.quantity import tidy
from piton.api.reasons import Reason
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.greedy import GreedyTrial
from piton.placement.history import strict_placement_notice
from piton.placement.needs import Needs, needs_of
from piton.placement.room import fits_nowhere, has_common_room, shapes_of
from piton.placement.search import is_ordinary, seat_gang
from piton.placement.shortfall import explain_shortfall
from piton.queueing.queue_limits import affordable, too_many_nodes
from piton.workloads.external.sizing import by_need, short_roles
from piton.workloads.gang_info import GangInfo
from piton.workloads.topology import Topology


def start_seats(snapshot: Snapshot, gang: GangInfo) -> tuple[Seat, ...] | Notice:
    """Seats for all of the gang's pods, or else for its minimum, or else why there are none."""
    pods = _by_need(gang)
    allowed, over_limit = affordable(snapshot, gang, pods)
    if over_limit and allowed < gang.minimum:
        # Another queue's guarantee must not hide what would stop the gang anyway.
        is_guarantee = over_limit.reason == Reason.NOT_ENOUGH_CHIPS
        if is_guarantee and not (trial := next_trial(snapshot, gang)).complete:
            return _why_not(snapshot, gang, trial)
        return over_limit
    answers, question = snapshot.derived(_answers), _common_question(snapshot, gang, pods)
    if question in answers:
        return answers[question]
    least = len(next_pods(gang)) if gang.topology else gang.minimum
    if over_limit and allowed < least:
        return over_limit
    for size in dict.fromkeys((allowed, least)):
        needs, is_last = _needs(gang, size), size == least
        trial = seat_gang(snapshot, gang, pods[:size], needs, to_explain=is_last)
        over_limit = too_many_nodes(snapshot, gang, trial.seats.values())
        if not over_limit and (trial.complete or _is_enough(gang, trial.seats)):
            return _by_rank(trial)
    if over_limit and trial.complete:
        return over_limit
    notice = _why_not(snapshot, gang, trial)
    if question and all(snapshot.derived(fits_nowhere, shape) for shape in shapes_of(gang, pods)):
        answers[question] = notice
    return notice


def _common_question(snapshot: Snapshot, gang: GangInfo, pods: list[Pod]) -> object:
    """Equal for gangs that get the same message if no node fits any of their pods, or None."""
    if not (has_common_room(snapshot, gang) and is_ordinary(snapshot, gang, pods)):
        return None
    if gang.external or gang.terms.elastic or gang.minimum != len(pods):
        return None
    return tuple(shapes_of(gang, pods).items()), _needs(gang, len(pods))


def _answers(_: Snapshot) -> dict[object, Notice]:
    return {}


def _why_not(snapshot: Snapshot, gang: GangInfo, trial: GreedyTrial) -> Notice:
    field = "minAvailable" if gang.terms.elastic else "replicas"
    return strict_placement_notice(snapshot, gang, trial) or explain_shortfall(
        trial.for_explaining(), field
    )


def minimum_seats(
    snapshot: Snapshot, gang: GangInfo, *, penalties: Mapping[str, int] | None = None
) -> tuple[Seat, ...]:
    """Seats for `next_pods`, or none. With `penalties`, other queues' demand does not count."""
    pods = next_pods(gang)
    if not pods or affordable(snapshot, gang, pods, ever=penalties is not None)[1]:
        return ()
    needs = _needs(gang, len(pods))
    trial = seat_gang(snapshot, gang, pods, needs, penalties=penalties, to_explain=False)
    fits = trial.complete and not too_many_nodes(snapshot, gang, trial.seats.values())
    return _by_rank(trial) if fits else ()


def next_trial(snapshot: Snapshot, gang: GangInfo) -> GreedyTrial:
    """A trial of `next_pods` that ignores the queue's limits, and can explain every node."""
    pods = next_pods(gang)
    return seat_gang(snapshot, gang, pods, _needs(gang, len(pods))).for_explaining()


def next_units(gang: GangInfo) -> float:
    return tidy(sum(pod.requirements.units for pod in next_pods(gang)))


def next_pods(gang: GangInfo) -> list[Pod]:
    """The pods that the gang lacks for its minimum or, once that runs, one more."""
    lacking = max(gang.minimum - len(gang.seated), 1)
    if gang.topology:
        ends = accumulate(map(len, _steps(gang, gang.topology)))
        lacking = next((end for end in ends if end >= lacking), lacking)
    return _by_need(gang)[:lacking]


def _needs(gang: GangInfo, size: int) -> Needs:
    return needs_of(gang)._replace(may_share_one_node=size == gang.terms.replicas)


def _by_rank(trial: GreedyTrial) -> tuple[Seat, ...]:
    return tuple(sorted(trial.seats.values(), key=lambda seat: seat.rank))


def _steps(gang: GangInfo, topology: Topology) -> list[list[Pod]]:
    seated = {pod.uid for pod in gang.members()}
    return topology.in_steps(by_need(gang.group.spec, gang.candidates), seated)


def _by_need(gang: GangInfo) -> list[Pod]:
    if gang.topology and (steps := _steps(gang, gang.topology)):
        return [pod for step in steps for pod in step]
    if gang.external:
        return by_need(gang.group.spec, gang.candidates)
    return sorted(gang.candidates, key=gang.bind_order)


def _is_enough(gang: GangInfo, seats: Mapping[str, Seat]) -> bool:
    """An external workload's pods may differ, and one that fits nowhere must not stop the rest."""
    if not gang.external or len(seats) < gang.minimum:
        return False
    if gang.topology and gang.topology.short_of(seats):
        return False
    return not short_roles(gang.group.spec, [gang.pods[uid] for uid in seats])
