"""Checks of each node's labels, addresses and health data."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from piton.api import names, resources
from piton.api.node_check import Verdict
from piton.cluster.hardware.families import FAMILIES
from piton.cluster.health.assessment import NO_DATA, STALE, UNREADABLE
from piton.cluster.health.standing import OUT, is_out
from piton.cluster.objects.node import Node, is_usable_address
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count
from piton.diagnostics.doctor.findings import Outcome, Result, ok, problem, unknown, warning
from piton.diagnostics.visible_cluster import VisibleCluster
from piton.node_check.template import template_of


class _NodeProblem(NamedTuple):
    outcome: Outcome
    what: str
    """Completes "3 nodes ..."."""
    fix: str
    affects: Callable[[Snapshot, Node], object]


def _is_missing_from_switch_map(snapshot: Snapshot, node: Node) -> bool:
    topology = snapshot.cache.switch_topologies.get(names.SWITCH_MAP)
    return bool(topology and not topology.problem and node.address not in topology.positions)


def _closed_as(state: str) -> Callable[[Snapshot, Node], bool]:
    def is_closed(snapshot: Snapshot, node: Node) -> bool:
        fault = snapshot.health(node).closed
        return bool(fault and fault.state == state)

    return is_closed


_CHECK_PLUGIN = "Check the device plugin's pod and log on each."
_NODE_PROBLEMS = (
    _NodeProblem(
        Outcome.PROBLEM,
        f"with no readable annotation {names.BASE_DEVICE_INFOS}",
        _CHECK_PLUGIN,
        lambda _, node: node.inventory_problem,
    ),
    _NodeProblem(
        Outcome.PROBLEM,
        "of a kind that Piton does not know",
        f"Give each a label {names.ACCELERATOR_TYPE} from docs/hardware.md.",
        lambda _, node: (
            node.inventory and FAMILIES[node.family].node_chooses_kind and not node.kind
        ),
    ),
    _NodeProblem(
        Outcome.WARNING,
        f"without label {names.ACCELERATOR_TYPE}, which most manifests select by",
        f"kubectl label node NODE {names.ACCELERATOR_TYPE}=KIND",
        lambda _, node: (
            node.kind and node.kind.accelerator_types and names.ACCELERATOR_TYPE not in node.labels
        ),
    ),
    _NodeProblem(
        Outcome.WARNING,
        f"without label {names.HOST_ARCH}, which most manifests select by",
        f"kubectl label node NODE {names.HOST_ARCH}=huawei-arm (or huawei-x86)",
        lambda _, node: names.HOST_ARCH not in node.labels,
    ),
    _NodeProblem(
        Outcome.PROBLEM,
        "half set up for sharing, and so closed",
        "piton nodes NODE says what it lacks. See docs/soft-sharing.md.",
        lambda _, node: node.sharing_problem,
    ),
    _NodeProblem(
        Outcome.PROBLEM,
        "without an InternalIP, which rank tables need",
        "Start the kubelet with --node-ip.",
        lambda _, node: not is_usable_address(node.address),
    ),
    _NodeProblem(
        Outcome.WARNING,
        "with chips that have no address, and so take no job that spans nodes",
        "Set each chip's address with hccn_tool, then restart the device plugin.",
        lambda _, node: node.kind and node.kind.networked and node.unaddressed,
    ),
    _NodeProblem(
        Outcome.WARNING, "not Ready", "kubectl describe node NODE", lambda _, node: not node.ready
    ),
)
_HEALTH_PROBLEMS = (
    _NodeProblem(
        Outcome.PROBLEM,
        "without health data, and so closed",
        f"Run the device plugin with -volcanoType=true. It writes {names.DEVICE_INFO_PREFIX}NODE.",
        _closed_as(NO_DATA),
    ),
    _NodeProblem(
        Outcome.PROBLEM, "with stale health data, and so closed", _CHECK_PLUGIN, _closed_as(STALE)
    ),
    _NodeProblem(
        Outcome.PROBLEM,
        "with unreadable health data, and so closed",
        "kubectl describe node NODE names the ConfigMap and the field.",
        _closed_as(UNREADABLE),
    ),
    _NodeProblem(
        Outcome.WARNING,
        "whose health data has a wrong check code",
        "Do not edit it by hand. Restart the device plugin or NodeD to have it rewritten.",
        lambda snapshot, node: any(
            r and r.wrong_check_code for r in snapshot.cache.reports_of(node.name)
        ),
    ),
    _NodeProblem(
        Outcome.WARNING,
        f"missing from ConfigMap {names.SWITCH_MAP}",
        "Add each one's address, or jobs that are placed by switch cannot use it.",
        _is_missing_from_switch_map,
    ),
)
_OUT = _NodeProblem(
    Outcome.WARNING,
    OUT,
    "piton nodes NODE says why. Repair it, then: piton release NODE",
    lambda _, node: is_out(node),
)


def _find(visible: VisibleCluster, node_problems: Sequence[_NodeProblem]) -> Iterator[Result]:
    snapshot = Snapshot(visible.cache, visible.now)
    nodes = [node for node in visible.cache.our_nodes() if node.has_npus]
    for outcome, what, fix, affects in node_problems:
        if found := sorted(node.name for node in nodes if affects(snapshot, node)):
            message = f"{count(len(found), 'node')} {what}."
            yield Result(outcome=outcome, message=message, fix=fix, nodes=tuple(found))


def check_nodes(visible: VisibleCluster) -> Iterator[Result]:
    cache = visible.cache
    nodes = [node for node in cache.our_nodes() if node.has_npus]
    if not visible.sees(resources.NODE):
        yield unknown("list nodes")
    elif not nodes:
        also = ", and check the setting nodeSelector" if cache.settings.node_selector else ""
        yield problem("No node offers NPUs.", f"Install the Ascend device plugin{also}.")
    else:
        chips = count(sum(len(node.inventory) for node in nodes), "chip")
        all_well = ok(f"{count(len(nodes), 'node')} with {chips}, labelled and addressed.")
        yield from list(_find(visible, _NODE_PROBLEMS)) or [all_well]


def check_health(visible: VisibleCluster) -> Iterator[Result]:
    cache = visible.cache
    if not visible.sees(resources.NODE, resources.CONFIG_MAP):
        yield unknown("list both nodes and the health ConfigMaps")
        return
    found = list(_find(visible, _HEALTH_PROBLEMS))
    if (topology := cache.switch_topologies.get(names.SWITCH_MAP)) and topology.problem:
        fix = "Correct it. Until then, no job is placed by switch."
        found.append(problem(topology.problem, fix))
    if len(cache.clusterd) and not cache.clusterd.alive(visible.now):
        message = "ClusterD has fallen behind the nodes' own reports."
        found.append(warning(message, "Restart it, or if it was removed, delete its ConfigMaps."))
    if not visible.cache_writer.has_write_times:
        message = (
            "This Kubernetes does not record its age. See the metric piton_health_data_age_seconds."
        )
        found.append(Result(outcome=Outcome.UNKNOWN, message=message))
    yield from found
    if not found and any(node.has_npus for node in cache.our_nodes()):
        healths = map(Snapshot(cache, visible.now).health, cache.our_nodes())
        faulty = sum(bool(each.broken or each.unfit_chips) for each in healths)
        more = f" Hardware is out on {count(faulty, 'node')}: see piton nodes." if faulty else ""
        yield ok(f"Fresh for every node.{more}")


def check_pair_checks(visible: VisibleCluster, *, sees_template: bool) -> Iterator[Result]:
    """A node stays out even after checks are turned off."""
    yield from _find(visible, [_OUT])
    if not (key := visible.cache.settings.check_template):
        return
    if not sees_template:
        yield unknown(f"read ConfigMap {key} (setting nodeCheckTemplate)")
    elif isinstance(why := template_of(visible.cache), str):
        fix = f"Put a pod template in its key {names.CHECK_TEMPLATE_KEY}, as in docs/bad-nodes.md."
        yield problem(f"No node can be checked, as {why}.", fix)
    elif node := _last_checked_in_vain(visible):
        fix = (
            f"Look at the check jobs in namespace {key.namespace}. Jobs start unchecked meanwhile."
        )
        yield warning(
            f"The latest check, of {node.name}, was inconclusive: {node.check.message}", fix
        )
    else:
        yield ok(f"ConfigMap {key} has a pod template.")


def _last_checked_in_vain(visible: VisibleCluster) -> Node | None:
    latest = max(visible.cache.nodes, key=lambda node: node.check.time, default=None)
    return latest if latest and latest.check.verdict is Verdict.INCONCLUSIVE else None
