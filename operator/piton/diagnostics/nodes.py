"""`piton nodes`: what every chip is doing, and for whom."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from piton.api import names, resources
from piton.api.base import Key, Wire
from piton.cluster.cache.cluster_cache import View
from piton.cluster.health.assessment import Fault, Health
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.reservations import holder_of, job_name
from piton.cluster.snapshot.snapshot import Ledger
from piton.diagnostics.visible_cluster import WHO_HAS_WHAT, Answer, NoAnswerError, Sight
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


def chip_map(sight: Sight, patterns: Sequence[str] = (), namespace: str = "") -> ChipMap:
    """With a namespace, only the nodes on which it has chips."""
    view = sight.view
    if sight.sees(resources.NODE):
        ledger = Ledger(view, sight.now)
        nodes = [_node(sight, ledger, node) for node in view.nodes if node.has_npus]
    else:
        if not sight.sees_in(namespace, resources.POD):
            sight.insist_on(resources.NODE)
        nodes = [_from_pods(view, name) for name in {pod.node for pod in view.pods if pod.chips}]
    for pattern in patterns:
        if not any(fnmatchcase(node.name, pattern) for node in nodes):
            raise NoAnswerError(f"you can see no node with NPUs that is named {pattern}")
    chosen = (
        node
        for node in nodes
        if any(fnmatchcase(node.name, pattern) for pattern in patterns or ["*"])
        and (not namespace or _serves(view, node, namespace))
    )
    return ChipMap(nodes=tuple(sorted(chosen, key=lambda n: n.name)), unseen=sight.unseen(KINDS))


def _serves(view: View, node: NodeChips, namespace: str) -> bool:
    pods = view.pods.tenancy(node.name).pods
    return any(pod.demand.units and pod.meta.namespace == namespace for pod in pods)


def _users(view: View, node: str) -> dict[int, set[str]]:
    users: dict[int, set[str]] = {}
    for pod in view.pods.tenancy(node).pods:
        for chip in pod.chips:
            users.setdefault(chip, set()).add(holder_of(view, pod))
    return users


def _from_pods(view: View, name: str) -> NodeChips:
    users = _users(view, name)
    chips = (
        Chip(id=chip, state=ChipState.USED, jobs=tuple(sorted(users[chip])))
        if chip in users
        else Chip(id=chip, state=UNKNOWN)
        for chip in range(max(users, default=-1) + 1)
    )
    return NodeChips(name=name, chips=tuple(chips))


def _node(sight: Sight, ledger: Ledger, node: Node) -> NodeChips:
    view, states = sight.view, dict[int, str](chip_states(ledger, node))
    sees_health, health = sight.sees(resources.CONFIG_MAP), ledger.health(node)
    # Without those, nobody can say that a chip is to be had.
    if not (sees_health and sight.sees(*WHO_HAS_WHAT)):
        idle = (ChipState.FREE, ChipState.UNAVAILABLE)
        states |= {chip: UNKNOWN for chip, state in states.items() if state in idle}
    elif not view.is_ours(node):
        states |= {chip: ChipState.UNAVAILABLE for chip in states if states[chip] == ChipState.FREE}
    users = _users(view, node.name)
    for claim in ledger.claims_on(node.name):
        for chip in claim.seat.chips:
            users.setdefault(chip, {job_name(view, claim.gang)})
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
    notes = _notes(ledger, node, sees_health=sees_health)
    return NodeChips(
        name=node.name, group=_group(ledger, node), chips=tuple(chips), notes=tuple(notes)
    )


def _fault_of(health: Health, chip: int) -> Fault | None:
    return (
        health.unfit_chips.get(chip)
        or health.slow_chips.get(chip)
        or health.unlinked_chips.get(chip)
    )


def _notes(ledger: Ledger, node: Node, *, sees_health: bool) -> Iterator[str]:
    health = ledger.health(node)
    for fault in (health.closed, health.slow):
        if fault and (sees_health or not health.blind):
            yield str(fault).removeprefix(f"node {node.name} is ")
    if node.cordoned:
        yield "cordoned"
    # Kubernetes' own only repeat the node's state.
    hard = (each.key for each in node.taints if each.effect != "PreferNoSchedule")
    if taints := [each for each in hard if not each.startswith("node.kubernetes.io/")]:
        yield f"tainted {', '.join(taints)}"
    if not ledger.view.is_ours(node):
        yield "outside the setting nodeSelector"
    if fence := ledger.fences.shuts_out(node, Key("", "")):
        yield fence
    if opaque := ledger.view.pods.tenancy(node.name).opaque_pod:
        yield f"pod {opaque} does not say which chips it has"


def _group(ledger: Ledger, node: Node) -> str:
    if (super_pod := super_pod_of(ledger, node)) is not None:
        return f"super pod {super_pod}"
    fabric = ledger.view.fabrics.get(names.SWITCH_MAP)
    if fabric and (position := fabric.positions.get(node.address)):
        return f"switch {position.switch}"
    return node.labels.get(names.ACCELERATOR_TYPE) or node.family
