"""`piton nodes`: what every chip is doing, and for whom."""

from collections.abc import Container, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from piton.api import names, resources
from piton.api.base import Key, Wire
from piton.api.share import Share, SharePolicy
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.hardware.families import FAMILIES
from piton.cluster.hardware.shares import cores_of, memory_of
from piton.cluster.health import standing
from piton.cluster.health.assessment import Health
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.reservations import holder_of, job_name
from piton.cluster.snapshot.snapshot import Snapshot
from piton.diagnostics.errors import NoAnswerError
from piton.diagnostics.node_records import NodeRecord, describe_points, record_of
from piton.diagnostics.visible_cluster import WORKLOAD_KINDS, Answer, VisibleCluster
from piton.placement.network.racks import rack_of
from piton.placement.network.super_pods import super_pod_of
from piton.placement.network.uplinks import position_of
from piton.status.chip_states import ChipState, chip_states

UNKNOWN = "unknown"
SHARED = "shared"
KINDS = (resources.NODE, resources.CONFIG_MAP, resources.QUEUE, *WORKLOAD_KINDS)


class Fullness(Wire):
    """What is booked on a shared chip."""

    cores: int
    """Per cent."""
    memory: int
    """MiB."""
    all_memory: int | None = None
    policy: SharePolicy


class Chip(Wire):
    id: int
    """The physical id."""
    state: str
    """A state of the metric piton_chips, or unknown."""
    jobs: tuple[str, ...] = ()
    """The jobs that use the chip, or that it is held for."""
    fault: str | None = None
    code: str | None = None
    reason: str | None = None
    """Why an administrator put the chip in quarantine."""
    shared: Fullness | None = None


class NodeChips(Wire):
    name: str
    group: str = ""
    """The node's super pod and rack, or else its switch, or else its kind."""
    chips: tuple[Chip, ...]
    notes: tuple[str, ...] = ()
    """What is true of the whole node."""
    is_partial: bool | None = None
    """The node could not be read, so it may have more chips than are listed."""
    record: NodeRecord | None = None
    """Absent if nothing has failed on it, and it has not been checked."""


class ChipMap(Answer):
    nodes: tuple[NodeChips, ...]


def chip_map(
    visible: VisibleCluster,
    patterns: Sequence[str] = (),
    namespace: str = "",
    among: Container[str] | None = None,
) -> ChipMap:
    """List only the nodes `among` those named, and on which `namespace` has chips, if given."""
    cache = visible.cache
    if visible.sees(resources.NODE):
        snapshot = Snapshot(cache, visible.now)
        nodes = [_node(visible, snapshot, node) for node in cache.nodes if node.has_npus]
    else:
        if not visible.sees_in(namespace, resources.POD):
            visible.require(resources.NODE)
        nodes = [_from_pods(cache, name) for name in {pod.node for pod in cache.pods if pod.chips}]
    for pattern in patterns:
        if not any(fnmatchcase(node.name, pattern) for node in nodes):
            raise NoAnswerError(f"you can see no node with NPUs that is named {pattern}")
    if patterns:
        nodes = [node for node in nodes if any(fnmatchcase(node.name, each) for each in patterns)]
    if among is not None:
        nodes = [node for node in nodes if node.name in among]
    if namespace:
        nodes = [node for node in nodes if _has_chips_on(cache, namespace, node.name)]
    return ChipMap(nodes=tuple(sorted(nodes, key=lambda n: n.name)), unseen=visible.unseen(KINDS))


def worst_first(chips: ChipMap) -> ChipMap:
    """Only the nodes that are out, or have a failure or a fault on record."""
    badness = {n.name: n.record.badness for n in chips.nodes if n.record and any(n.record.badness)}
    nodes = (node for node in chips.nodes if node.name in badness)
    return chips.changed(nodes=tuple(sorted(nodes, key=lambda n: badness[n.name], reverse=True)))


def _has_chips_on(cache: ClusterCache, namespace: str, node: str) -> bool:
    pods = cache.pods.usage(node).pods
    return any(pod.requirements.units and pod.meta.namespace == namespace for pod in pods)


def _jobs_by_chip(cache: ClusterCache, node: str) -> dict[int, set[str]]:
    jobs: dict[int, set[str]] = {}
    for pod in cache.pods.usage(node).pods:
        for chip in pod.chips:
            jobs.setdefault(chip, set()).add(holder_of(cache, pod))
    return jobs


def _from_pods(cache: ClusterCache, name: str) -> NodeChips:
    """For a user who may list pods but not nodes."""
    jobs, booked = _jobs_by_chip(cache, name), cache.pods.usage(name).shares
    # Physical ids need not start at 0, but a node's first one is a multiple of 8.
    families = {pod.requirements.family for pod in cache.pods.usage(name).pods}
    has_offset = any(family and FAMILIES[family].has_logic_ids for family in families)
    first = min(jobs, default=0) // 8 * 8 if has_offset else 0
    chips = (
        Chip(
            id=chip,
            state=ChipState.USED,
            jobs=tuple(sorted(jobs[chip])),
            shared=_fullness(booked.get(chip)),
        )
        if chip in jobs
        else Chip(id=chip, state=UNKNOWN)
        for chip in range(first, max(jobs, default=-1) + 1)
    )
    return NodeChips(name=name, chips=tuple(chips), is_partial=True)


def _node(visible: VisibleCluster, snapshot: Snapshot, node: Node) -> NodeChips:
    cache, states = visible.cache, dict[int, str](chip_states(snapshot, node))
    sees_health, health = visible.sees(resources.CONFIG_MAP), snapshot.health(node)
    # To call a chip free, one must see both the health data and every workload.
    if not (sees_health and visible.sees(*WORKLOAD_KINDS)):
        idle = (ChipState.FREE, ChipState.UNAVAILABLE)
        states |= {chip: UNKNOWN for chip, state in states.items() if state in idle}
    elif not cache.is_ours(node):
        states |= {chip: ChipState.UNAVAILABLE for chip in states if states[chip] == ChipState.FREE}
    jobs = _jobs_by_chip(cache, node.name)
    for claim in snapshot.claims_on(node.name):
        for chip in claim.seat.chips:
            jobs.setdefault(chip, {job_name(cache, claim.gang)})
    booked = snapshot.capacity(node, Key("", "")).shares if node.is_shared else {}
    chips = tuple(
        _chip(node, chip, states[chip], jobs.get(chip, ()), health).changed(
            shared=_fullness(booked.get(chip), node.chip_memory)
        )
        for chip in sorted(states)
    )
    notes = tuple(_notes(snapshot, node, sees_health=sees_health))
    record, group = record_of(node, cache.settings, visible.now), _group(snapshot, node)
    if record and record.is_suspect:
        notes += (f"suspect ({describe_points(record.points)})",)
    return NodeChips(name=node.name, group=group, chips=chips, notes=notes, record=record)


def _fullness(booked: Sequence[Share] | None, memory: int = 0) -> Fullness | None:
    if not booked:
        return None
    cores, policy = cores_of(booked), booked[0].policy
    return Fullness(cores=cores, memory=memory_of(booked), all_memory=memory or None, policy=policy)


def _chip(node: Node, number: int, state: str, jobs: Iterable[str], health: Health) -> Chip:
    reason = node.quarantine_reasons.get(number)
    chip = Chip(id=number, state=state, jobs=tuple(sorted(jobs)), reason=reason)
    for faults in (health.unfit_chips, health.slow_chips, health.unlinked_chips):
        if fault := faults.get(number):
            return chip.changed(fault=fault.state, code=fault.code or None)
    return chip


def _notes(snapshot: Snapshot, node: Node, *, sees_health: bool) -> Iterator[str]:
    health = snapshot.health(node)
    for fault in (health.closed, health.slow):
        if fault and (sees_health or not health.blind):
            yield fault.state_with_evidence if fault.chip is None else str(fault)
    if standing.is_out(node) and health.closed and health.closed.state != standing.OUT:
        yield standing.OUT
    if node.is_shared:
        yield f"half set up for sharing: {node.sharing_problem}" if node.sharing_problem else SHARED
    if node.cordoned:
        yield "cordoned"
    # Kubernetes' own taints only repeat the node's state.
    hard = (each.key for each in node.taints if each.effect != "PreferNoSchedule")
    if taints := [each for each in hard if not each.startswith("node.kubernetes.io/")]:
        yield f"tainted {', '.join(taints)}"
    if not snapshot.cache.is_ours(node):
        yield "outside the setting nodeSelector"
    if reservation := snapshot.reservations.blocked_reason(node, Key("", "")):
        yield reservation
    if opaque := snapshot.cache.pods.usage(node.name).pod_with_unknown_chips:
        yield f"pod {opaque} does not say which chips it has"


def _group(snapshot: Snapshot, node: Node) -> str:
    if (super_pod := super_pod_of(snapshot, node)) is not None:
        rack = rack_of(snapshot, node)
        return f"super pod {super_pod}" + ("" if rack is None else f", rack {rack}")
    if position := position_of(snapshot, node.name):
        return f"switch {position.switch}"
    by_form = node.kind.name if node.kind and node.kind.form is not None else ""
    return by_form or node.labels.get(names.ACCELERATOR_TYPE) or node.family.model
