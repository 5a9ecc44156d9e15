"""`piton nodes`: what every chip is doing, and for whom."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from piton.api import names, resources
from piton.api.base import Key, Wire
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.health.assessment import Fault, Health
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.reservations import holder_of, job_name
from piton.cluster.snapshot.snapshot import Snapshot
from piton.diagnostics.visible_cluster import WHO_HAS_WHAT, Answer, NoAnswerError, VisibleCluster
from piton.placement.network.super_pods import super_pod_of
from piton.status.chip_states import ChipState, chip_states

UNKNOWN = "unknown"
KINDS = (resources.NODE, resources.CONFIG_MAP, resources.QUEUE, *WHO_HAS_WHAT)


class Chip(Wire):
    id: int
    state: str
    """As in the metric piton_chips, or unknown."""
    jobs: tuple[str, ...] = ()
    """Those that use it, or that it is held for."""
    fault: str | None = None
    code: str | None = None


class NodeChips(Wire):
    name: str
    group: str = ""
    """Its super pod, or else its switch, or else its kind."""
    chips: tuple[Chip, ...]
    notes: tuple[str, ...] = ()
    """What is true of the whole node."""


class ChipMap(Answer):
    nodes: tuple[NodeChips, ...]


def chip_map(visible: VisibleCluster, patterns: Sequence[str] = (), namespace: str = "") -> ChipMap:
    """With a namespace, only the nodes on which it has chips."""
    cache = visible.cache
    if visible.sees(resources.NODE):
        snapshot = Snapshot(cache, visible.now)
        nodes = [_node(visible, snapshot, node) for node in cache.nodes if node.has_npus]
    else:
        if not visible.sees_in(namespace, resources.POD):
            visible.insist_on(resources.NODE)
        nodes = [_from_pods(cache, name) for name in {pod.node for pod in cache.pods if pod.chips}]
    for pattern in patterns:
        if not any(fnmatchcase(node.name, pattern) for node in nodes):
            raise NoAnswerError(f"you can see no node with NPUs that is named {pattern}")
    chosen = (
        node
        for node in nodes
        if any(fnmatchcase(node.name, pattern) for pattern in patterns or ["*"])
        and (not namespace or _serves(cache, node, namespace))
    )
    return ChipMap(nodes=tuple(sorted(chosen, key=lambda n: n.name)), unseen=visible.unseen(KINDS))


def _serves(cache: ClusterCache, node: NodeChips, namespace: str) -> bool:
    pods = cache.pods.usage(node.name).pods
    return any(pod.requirements.units and pod.meta.namespace == namespace for pod in pods)


def _users(cache: ClusterCache, node: str) -> dict[int, set[str]]:
    users: dict[int, set[str]] = {}
    for pod in cache.pods.usage(node).pods:
        for chip in pod.chips:
            users.setdefault(chip, set()).add(holder_of(cache, pod))
    return users


def _from_pods(cache: ClusterCache, name: str) -> NodeChips:
    users = _users(cache, name)
    chips = (
        Chip(id=chip, state=ChipState.USED, jobs=tuple(sorted(users[chip])))
        if chip in users
        else Chip(id=chip, state=UNKNOWN)
        for chip in range(max(users, default=-1) + 1)
    )
    return NodeChips(name=name, chips=tuple(chips))


def _node(visible: VisibleCluster, snapshot: Snapshot, node: Node) -> NodeChips:
    cache, states = visible.cache, dict[int, str](chip_states(snapshot, node))
    sees_health, health = visible.sees(resources.CONFIG_MAP), snapshot.health(node)
    # Without those, nobody can say that a chip is to be had.
    if not (sees_health and visible.sees(*WHO_HAS_WHAT)):
        idle = (ChipState.FREE, ChipState.UNAVAILABLE)
        states |= {chip: UNKNOWN for chip, state in states.items() if state in idle}
    elif not cache.is_ours(node):
        states |= {chip: ChipState.UNAVAILABLE for chip in states if states[chip] == ChipState.FREE}
    users = _users(cache, node.name)
    for claim in snapshot.claims_on(node.name):
        for chip in claim.seat.chips:
            users.setdefault(chip, {job_name(cache, claim.gang)})
    chips = (
        Chip(
            id=chip,
            state=state,
            jobs=tuple(sorted(users.get(chip, ()))),
            fault=fault and fault.state,
            code=(fault and fault.code) or None,
        )
        for chip, state in sorted(states.items())
        for fault in [_fault_of(health, chip)]
    )
    notes = _notes(snapshot, node, sees_health=sees_health)
    return NodeChips(
        name=node.name, group=_group(snapshot, node), chips=tuple(chips), notes=tuple(notes)
    )


def _fault_of(health: Health, chip: int) -> Fault | None:
    return (
        health.unfit_chips.get(chip)
        or health.slow_chips.get(chip)
        or health.unlinked_chips.get(chip)
    )


def _notes(snapshot: Snapshot, node: Node, *, sees_health: bool) -> Iterator[str]:
    health = snapshot.health(node)
    for fault in (health.closed, health.slow):
        if fault and (sees_health or not health.blind):
            yield str(fault).removeprefix(f"node {node.name} is ")
    if node.cordoned:
        yield "cordoned"
    # Kubernetes' own only repeat the node's state.
    hard = (each.key for each in node.taints if each.effect != "PreferNoSchedule")
    if taints := [each for each in hard if not each.startswith("node.kubernetes.io/")]:
        yield f"tainted {', '.join(taints)}"
    if not snapshot.cache.is_ours(node):
        yield "outside the setting nodeSelector"
    if reservation := snapshot.reservations.shuts_out(node, Key("", "")):
        yield reservation
    if opaque := snapshot.cache.pods.usage(node.name).opaque_pod:
        yield f"pod {opaque} does not say which chips it has"


def _group(snapshot: Snapshot, node: Node) -> str:
    if (super_pod := super_pod_of(snapshot, node)) is not None:
        return f"super pod {super_pod}"
    topology = snapshot.cache.switch_topologies.get(names.SWITCH_MAP)
    if topology and (position := topology.positions.get(node.address)):
        return f"switch {position.switch}"
    return node.labels.get(names.ACCELERATOR_TYPE) or node.family
