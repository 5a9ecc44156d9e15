"""A gang's side of the check: when it asks for one, and how long it holds its seats for it."""

from collections import Counter
from collections.abc import Iterable, Sequence

from piton.api.gang import GangStatus, Phase, Seat
from piton.api.node_check import MOST_ROUNDS, Check, CheckRequest, Verdict
from piton.api.reasons import Reason
from piton.api.settings import Settings
from piton.cluster.cache.node_records import is_becoming_suspect
from piton.cluster.health.standing import has_valid_pass
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count, first_few
from piton.node_check.availability import can_be_paired, is_check_pod
from piton.queueing.turns import take_seats
from piton.recovery.holds import as_hold
from piton.workloads.gang_info import GangInfo
from piton.workloads.transition import Transition

_REPEAT_SECONDS, _REST_SECONDS = 3600, 6 * 3600
_SETS_OF_NODES = 2
# For the verdicts to be written, and the check's pods to go.
_SLACK_SECONDS = 60


def before_start(snapshot: Snapshot, gang: GangInfo, seats: Sequence[Seat]) -> Transition | None:
    """Hold these seats for a check, if the job is large and some of its nodes lack a pass."""
    settings, earlier = snapshot.settings, gang.status.check
    sets_left = earlier.sets_left if earlier else _SETS_OF_NODES
    if not _may_ask(snapshot, gang) or gang.status.open_incident or not sets_left:
        return None
    is_large = 0 < settings.node_check_min_nodes <= len({seat.node for seat in seats})
    whole = _whole_nodes(snapshot, seats) if is_large or gang.options.checks_nodes else []
    nodes = tuple(node.name for node in whole if not has_valid_pass(node, settings, snapshot.now))
    if not nodes:
        return None
    held = take_seats(snapshot, gang, tuple(as_hold(gang, seat) for seat in seats))
    request = CheckRequest(nodes=nodes, since=snapshot.now, sets_left=sets_left - 1)
    request = request.changed(waiting_since=gang.status.waiting_since)
    return _waiting(snapshot, held.changed(check=request), request)


def wait_for_check(snapshot: Snapshot, gang: GangInfo) -> Transition:
    """The gang still waits if the transition has a time to wake."""
    gang = _after_failures(snapshot, gang)
    if not ((request := gang.status.check) and request.nodes):
        return Transition(gang)
    held = {seat.node for seat in gang.status.seats}
    nodes = list(filter(None, map(snapshot.cache.nodes.named, request.nodes)))
    pending = [node for node in nodes if node.name in held and is_pending(node, request)]
    pods = (pod for name in held for pod in snapshot.cache.pods.on_node(name) if pod.occupies_node)
    is_lent = pending or any(is_check_pod(snapshot, pod) for pod in pods)
    settings = snapshot.settings
    if is_lent and settings.node_check_template and snapshot.now < deadline(request, settings):
        return _waiting(snapshot, gang, request)
    is_unsure = pending or any(node.check.verdict is Verdict.INCONCLUSIVE for node in nodes)
    sets_left = 0 if is_unsure else request.sets_left
    over = request.changed(nodes=(), ended_at=snapshot.now, sets_left=sets_left)
    return Transition(gang.changed(check=over, waiting_since=request.waiting_since))


def is_pending(node: Node, request: CheckRequest) -> bool:
    return node.check.time < request.since


def deadline(request: CheckRequest, settings: Settings) -> float:
    """Whatever becomes of the check, the gang goes on by then."""
    longest = MOST_ROUNDS * settings.node_check_seconds + _SLACK_SECONDS
    return request.ended_at or request.since + longest


def _may_ask(snapshot: Snapshot, gang: GangInfo) -> bool:
    comes_and_goes = gang.external and gang.external.flexible
    is_on = snapshot.settings.node_check_template and gang.options.checks_nodes is not False
    return bool(is_on and not comes_and_goes and not gang.group.is_check)


def _after_failures(snapshot: Snapshot, gang: GangInfo) -> GangInfo:
    """After a second unexplained failure within the hour, ask for a check of the held nodes."""
    status, now = gang.status, snapshot.now
    is_rested = now >= (status.checked_at or 0) + _REST_SECONDS
    if not (_may_ask(snapshot, gang) and _keeps_failing(status) and is_rested):
        return gang
    whole = _whole_nodes(snapshot, status.seats)
    suspects = [node for node in whole if is_becoming_suspect(snapshot.cache, node, now)]
    if not (nodes := tuple(node.name for node in suspects or whole)):
        return gang
    return gang.changed(check=CheckRequest(nodes=nodes, since=now), checked_at=now)


def _keeps_failing(status: GangStatus) -> bool:
    last = status.open_incident
    if not (last and last.unexplained) or status.follows_rank:
        return False
    # A hang is dated from its silence, so the hour counts from when the job ran again.
    earlier = (each for each in status.incidents[:-1] if each.unexplained)
    ran_at = max((each.running_at or each.detected_at for each in earlier), default=0)
    return (status.checked_at or 0) < last.detected_at < ran_at + _REPEAT_SECONDS


def _whole_nodes(snapshot: Snapshot, seats: Iterable[Seat]) -> list[Node]:
    chips = Counter[str]()
    for seat in seats:
        chips[seat.node] += 0 if seat.template else len(seat.chips)
    nodes = filter(None, map(snapshot.cache.nodes.named, sorted(chips)))
    return [
        node for node in nodes if can_be_paired(node) and chips[node.name] == len(node.inventory)
    ]


def _waiting(snapshot: Snapshot, gang: GangInfo, request: CheckRequest) -> Transition:
    stored = (node.check.check for node in map(snapshot.cache.nodes.named, request.nodes) if node)
    checks = [each for each in stored if each and not each.ended_at]
    message = _describe(request, checks, after_failures=bool(gang.status.open_incident))
    waiting = gang.entering(Phase.WAITING, snapshot.now, Reason.CHECKING_NODES, message)
    return Transition(waiting, deadline(request, snapshot.settings))


def _describe(request: CheckRequest, checks: Sequence[Check], *, after_failures: bool) -> str:
    when = "after repeated failures" if after_failures else "before the start"
    checking = f"Checking {count(len(request.nodes), 'node')} {when}"
    latest = max((each.round for each in checks), default=0)
    if latest < 2:
        return f"{checking}."
    first = [pair for check in checks for pair in check.pairs if pair.round == 1 and pair.verdict]
    passed = sum(pair.verdict is Verdict.PASSED for pair in first)
    tried = (node for pair in first if pair.verdict is Verdict.FAILED for node in pair.nodes)
    again = f"; trying {names} with others" if (names := first_few(tried)) else ""
    so_far = f"{passed} of {count(len(first), 'pair')} passed{again}"
    return f"{checking}, {'round 2 of 2' if latest == 2 else 'in an extra round'}. {so_far}."
