"""`piton doctor`: what keeps Piton from working here, and the fix for each."""

from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from piton.answers.sight import WHO_HAS_WHAT, Answer, Sight
from piton.api import names, resources
from piton.api.base import Json, Wire
from piton.api.crds import definitions
from piton.api.reasons import Reason
from piton.api.resources import Resource
from piton.api.rights import Right
from piton.model.chips import Family
from piton.model.fences import job_name
from piton.model.health import NO_DATA, STALE, UNREADABLE
from piton.model.ledger import Ledger
from piton.model.node import Node, is_usable_address
from piton.model.wording import count, first_few

KINDS = (resources.NODE, resources.CONFIG_MAP, resources.QUEUE, *WHO_HAS_WHAT)
OLDEST_RELEASE = (1, 21)
_CUSTOM = (resources.ASCEND_JOB, resources.POD_GROUP, resources.QUEUE, resources.GANG)
_REPLACED = {
    "ascend-operator-manager": "makes pods for AscendJobs too",
    "volcano-scheduler": "gives out the same chips",
}


class Outcome(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"
    UNKNOWN = "unknown"


class Finding(Wire):
    check: str = ""
    outcome: Outcome
    message: str
    fix: str | None = None
    nodes: tuple[str, ...] = ()


class Diagnosis(Answer):
    findings: tuple[Finding, ...]

    def count(self, outcome: Outcome) -> int:
        return sum(each.outcome is outcome for each in self.findings)


class Leader(NamedTuple):
    namespace: str
    holder: str
    is_alive: bool


class Installation(NamedTuple):
    """What is not in the operator's own view. None is what the user may not see."""

    leaders: Sequence[Leader] | None = None
    gang_definition: Json | None = None
    account: str | None = None
    """The operator's ServiceAccount. Empty if there is none."""
    denied: Sequence[Right] | None = None


def diagnose(sight: Sight, installation: Installation) -> Diagnosis:
    checks = {
        "Kubernetes": _release(sight),
        "CRDs": _definitions(sight, installation.gang_definition),
        "Rights": _rights(installation),
        "Leader": _leader(installation.leaders),
        "Schedulers": _rivals(sight),
        "Nodes": _nodes(sight),
        "Health data": _health(sight),
    }
    findings = (each.model_copy(update={"check": name}) for name in checks for each in checks[name])
    return Diagnosis(findings=tuple(findings), unseen=tuple(sight.caveats))


def _ok(message: str) -> Finding:
    return Finding(outcome=Outcome.OK, message=message)


def _problem(message: str, fix: str) -> Finding:
    return Finding(outcome=Outcome.PROBLEM, message=message, fix=fix)


def _warning(message: str, fix: str) -> Finding:
    return Finding(outcome=Outcome.WARNING, message=message, fix=fix)


def _unknown(right: str) -> Finding:
    return Finding(outcome=Outcome.UNKNOWN, message=f"You may not {right}.")


def _release(sight: Sight) -> Iterator[Finding]:
    version, oldest = (".".join(map(str, each)) for each in (sight.release, OLDEST_RELEASE))
    if sight.release < OLDEST_RELEASE:
        yield _problem(f"Version {version} is too old.", f"Upgrade to {oldest} or later.")
    else:
        yield _ok(f"Version {version}.")


def _definitions(sight: Sight, gangs: Json | None) -> Iterator[Finding]:
    missing = [each for each in _CUSTOM if each in sight.gaps and not sight.gaps[each].is_installed]
    if missing:
        files = " ".join(f"-f crds/{_file_of(each)}" for each in missing)
        kinds = ", ".join(each.kind for each in missing)
        yield _problem(f"Not installed: {kinds}.", f"kubectl apply --server-side {files}")
    elif gangs and gangs["spec"]["versions"] != definitions()["gangs.yaml"]["spec"]["versions"]:
        yield _warning(
            "The Gang CRD is not the one of this version of piton.",
            "Use the piton of the operator's version. If this is it:"
            " kubectl apply --server-side --force-conflicts -f crds/gangs.yaml",
        )
    else:
        yield _ok(f"{', '.join(each.kind for each in _CUSTOM)}.")


def _file_of(kind: Resource) -> str:
    return next(path for path in definitions() if path.endswith(f"{kind.plural}.yaml"))


def _rights(installation: Installation) -> Iterator[Finding]:
    account, denied = installation.account, installation.denied
    if account is None:
        yield _unknown("list serviceaccounts")
    elif not account:
        yield _warning(
            "The operator has no ServiceAccount, so its rights cannot be checked.",
            "Install the Helm chart, unless you run `piton run` as yourself.",
        )
    elif denied is None:
        yield _unknown("create subjectaccessreviews")
    elif denied:
        yield _problem(
            f"ServiceAccount {account} may not {first_few(map(str, denied), limit=8)}.",
            "Run helm upgrade, or give it the rules in charts/piton/files/.",
        )
    else:
        yield _ok(f"ServiceAccount {account} has all that the operator needs.")


def _leader(leaders: Sequence[Leader] | None) -> Iterator[Finding]:
    if leaders is None:
        yield _unknown(f"read Lease {names.LEASE}")
    elif not leaders:
        yield _problem("Piton has never run here.", "Install the Helm chart, or run: piton run")
    elif not (alive := [each for each in leaders if each.is_alive]):
        logs = f"kubectl logs -n {leaders[0].namespace} -l {names.OPERATOR_SELECTOR}"
        yield _problem("No replica leads, so nothing is placed or recovered.", f"See why: {logs}")
    elif len(alive) > 1:
        places = first_few(each.namespace for each in alive)
        yield _problem(
            f"{len(alive)} operators lead at once, by the Leases in {places}.",
            "Stop all but one, or give them the same setting namespace.",
        )
    else:
        yield _ok(f"{alive[0].holder} holds Lease {alive[0].namespace}/{names.LEASE}.")


def _rivals(sight: Sight) -> Iterator[Finding]:
    found = [*_replaced_components(sight), *_other_placers(sight)]
    if found:
        yield from found
    elif sight.sees(resources.POD):
        yield _ok("No other gives out Piton's chips.")
    else:
        yield _unknown("list pods in all namespaces")


def _replaced_components(sight: Sight) -> Iterator[Finding]:
    settings = sight.view.settings
    beside_volcano = not settings.replaces_volcano and settings.node_selector
    for name, harm in _REPLACED.items():
        pods = (pod for pod in sight.view.pods if pod.is_live and pod.name.startswith(f"{name}-"))
        pod = next((each for each in pods if not each.group), None)
        if pod and not (beside_volcano and name.startswith("volcano")):
            scale = f"kubectl scale -n {pod.meta.namespace} deployment/{name} --replicas=0"
            yield _problem(f"Pod {pod.meta.key} runs, and {harm}.", scale)


def _other_placers(sight: Sight) -> Iterator[Finding]:
    view, fix = sight.view, "Stop that scheduler, or give each its own name and its own nodes."
    warned = (
        gang.meta.key
        for gang in view.gangs
        if not gang.status.is_over
        and any(each.reason == Reason.COMPETING_SCHEDULER for each in gang.status.warnings)
    )
    if jobs := sorted(job_name(view, key) for key in warned):
        yield _warning(f"Another has written the PodGroup status of {first_few(jobs)}.", fix)
    ours = {node.name for node in view.our_nodes()}
    placed = (pod for pod in view.pods if pod.occupies_node and pod.demand.units)
    if foreign := [
        p for p in placed if p.node in ours and p.scheduler != view.settings.scheduler_name
    ]:
        pods = first_few(sorted(f"{pod.meta.key} ({pod.scheduler})" for pod in foreign))
        yield _warning(f"Pods of another scheduler have chips on Piton's nodes: {pods}.", fix)


class _Ailment(NamedTuple):
    outcome: Outcome
    what: str
    """Completes "3 nodes ..."."""
    fix: str
    affects: Callable[[Ledger, Node], object]


def _is_off_the_map(ledger: Ledger, node: Node) -> bool:
    fabric = ledger.view.fabrics.get(names.SWITCH_MAP)
    return bool(fabric and not fabric.problem and node.address not in fabric.positions)


def _health_is(*states: str) -> Callable[[Ledger, Node], bool]:
    return lambda ledger, node: any(
        fault and fault.state in states for fault in [ledger.health(node).closed]
    )


_PLUGIN = "Check the device plugin's pod and log on each."
_OF_NODES = (
    _Ailment(
        Outcome.PROBLEM,
        f"with no readable annotation {names.BASE_DEVICE_INFOS}",
        _PLUGIN,
        lambda _, node: node.inventory_problem,
    ),
    _Ailment(
        Outcome.PROBLEM,
        "of a kind that Piton does not know",
        f"Give each a label {names.ACCELERATOR_TYPE} from docs/hardware.md.",
        lambda _, node: node.inventory and node.family is Family.ASCEND_910 and not node.kind,
    ),
    _Ailment(
        Outcome.WARNING,
        f"without label {names.ACCELERATOR_TYPE}, which most manifests select by",
        f"kubectl label node NODE {names.ACCELERATOR_TYPE}=KIND",
        lambda _, node: node.kind and names.ACCELERATOR_TYPE not in node.labels,
    ),
    _Ailment(
        Outcome.WARNING,
        f"without label {names.HOST_ARCH}, which most manifests select by",
        f"kubectl label node NODE {names.HOST_ARCH}=huawei-arm (or huawei-x86)",
        lambda _, node: names.HOST_ARCH not in node.labels,
    ),
    _Ailment(
        Outcome.PROBLEM,
        "without an InternalIP, which rank tables need",
        "Start the kubelet with --node-ip.",
        lambda _, node: not is_usable_address(node.address),
    ),
    _Ailment(
        Outcome.WARNING,
        "with chips that have no address, and so take no job that spans nodes",
        "Set each chip's address with hccn_tool, then restart the device plugin.",
        lambda _, node: node.kind and node.kind.networked and node.unaddressed,
    ),
    _Ailment(
        Outcome.WARNING,
        "not Ready",
        "kubectl describe node NODE",
        lambda _, node: not node.ready,
    ),
)
_OF_HEALTH = (
    _Ailment(
        Outcome.PROBLEM,
        "without health data, and so closed",
        f"Run the device plugin with -volcanoType=true. It writes {names.DEVICE_INFO_PREFIX}NODE.",
        _health_is(NO_DATA),
    ),
    _Ailment(Outcome.PROBLEM, "with stale health data, and so closed", _PLUGIN, _health_is(STALE)),
    _Ailment(
        Outcome.PROBLEM,
        "with unreadable health data, and so closed",
        "kubectl describe node NODE names the ConfigMap and the field.",
        _health_is(UNREADABLE),
    ),
    _Ailment(
        Outcome.WARNING,
        "whose health data has a wrong check code",
        "Do not edit it by hand. Restart the device plugin or NodeD to have it rewritten.",
        lambda ledger, node: any(
            r and r.wrong_check_code for r in ledger.view.reports_of(node.name)
        ),
    ),
    _Ailment(
        Outcome.WARNING,
        f"missing from ConfigMap {names.SWITCH_MAP}",
        "Add each one's address, or jobs that are placed by switch cannot use it.",
        _is_off_the_map,
    ),
)


def _ailing(sight: Sight, ailments: Sequence[_Ailment]) -> Iterator[Finding]:
    ledger = Ledger(sight.view, sight.now)
    nodes = [node for node in sight.view.our_nodes() if node.has_npus]
    for outcome, what, fix, affects in ailments:
        if found := sorted(node.name for node in nodes if affects(ledger, node)):
            message = f"{count(len(found), 'node')} {what}."
            yield Finding(outcome=outcome, message=message, fix=fix, nodes=tuple(found))


def _nodes(sight: Sight) -> Iterator[Finding]:
    nodes = [node for node in sight.view.our_nodes() if node.has_npus]
    if not sight.sees(resources.NODE):
        yield _unknown("list nodes")
    elif not nodes:
        selector = (
            ", and check the setting nodeSelector" if sight.view.settings.node_selector else ""
        )
        yield _problem("No node offers NPUs.", f"Install the Ascend device plugin{selector}.")
    else:
        chips = count(sum(len(node.inventory) for node in nodes), "chip")
        sound = _ok(f"{count(len(nodes), 'node')} with {chips}, labelled and addressed.")
        yield from list(_ailing(sight, _OF_NODES)) or [sound]


def _health(sight: Sight) -> Iterator[Finding]:
    view = sight.view
    if not sight.sees(resources.NODE, resources.CONFIG_MAP):
        yield _unknown("list both nodes and the health ConfigMaps")
        return
    found = list(_ailing(sight, _OF_HEALTH))
    if (fabric := view.fabrics.get(names.SWITCH_MAP)) and fabric.problem:
        found.append(
            _problem(fabric.problem, "Correct it. Until then, no job is placed by switch.")
        )
    if len(view.clusterd) and not view.clusterd.alive(sight.now):
        message = "ClusterD has fallen behind the nodes' own reports."
        found.append(_warning(message, "Restart it, or if it was removed, delete its ConfigMaps."))
    if not sight.intake.has_write_times:
        message = (
            "This Kubernetes does not record its age. See the metric piton_health_data_age_seconds."
        )
        found.append(Finding(outcome=Outcome.UNKNOWN, message=message))
    if found or any(node.has_npus for node in view.our_nodes()):
        yield from found or [_ok("Fresh for every node.")]
