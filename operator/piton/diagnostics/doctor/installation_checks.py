"""Checks of the installation: Kubernetes, the CRDs, rights, the leader and other schedulers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from piton.api import names, resources
from piton.api.base import Json
from piton.api.crds import definitions
from piton.api.reasons import Reason
from piton.api.resources import Resource
from piton.api.rights import Right
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.snapshot.reservations import job_name
from piton.cluster.wording import first_few
from piton.diagnostics.doctor.findings import Result, ok, problem, unknown, warning
from piton.diagnostics.visible_cluster import VisibleCluster

_OLDEST_RELEASE = (1, 21)
_CUSTOM_KINDS = (resources.ASCEND_JOB, resources.POD_GROUP, resources.QUEUE, resources.GANG)
# The components that Piton replaces, and the harm that each does if it runs on.
_REPLACED = {
    "ascend-operator-manager": "makes pods for AscendJobs too",
    "volcano-scheduler": "gives out the same chips",
}


class Leader(NamedTuple):
    namespace: str
    holder: str
    is_alive: bool
    on_standby: bool = False


class Installation(NamedTuple):
    """What the doctor needs beyond the cache. A field is None if the user may not see it."""

    leaders: Sequence[Leader] | None = None
    gang_definition: Json | None = None
    account: str | None = None
    """The operator's ServiceAccount. Empty if there is none."""
    denied: Sequence[Right] | None = None
    sees_template: bool = True
    """Whether the user may read the ConfigMap of setting nodeCheckTemplate."""

    @property
    def is_on_standby(self) -> bool:
        if not self.leaders or any(each.is_alive for each in self.leaders):
            return False
        return self.leaders[0].on_standby


def check_release(visible: VisibleCluster) -> Iterator[Result]:
    version, oldest = (".".join(map(str, each)) for each in (visible.release, _OLDEST_RELEASE))
    if visible.release < _OLDEST_RELEASE:
        yield problem(f"Version {version} is too old.", f"Upgrade to {oldest} or later.")
    else:
        yield ok(f"Version {version}.")


def check_definitions(visible: VisibleCluster, gangs: Json | None) -> Iterator[Result]:
    not_installed = {kind for kind, gap in visible.gaps.items() if not gap.is_installed}
    if missing := [each for each in _CUSTOM_KINDS if each in not_installed]:
        files = " ".join(f"-f crds/{_file_of(each)}" for each in missing)
        kinds = ", ".join(each.kind for each in missing)
        yield problem(f"Not installed: {kinds}.", f"kubectl apply --server-side {files}")
    elif gangs and gangs["spec"]["versions"] != definitions()["gangs.yaml"]["spec"]["versions"]:
        yield warning(
            "The Gang CRD is not the one of this version of piton.",
            "Use the piton of the operator's version. If this is it:"
            " kubectl apply --server-side --force-conflicts -f crds/gangs.yaml",
        )
    else:
        yield ok(f"{', '.join(each.kind for each in _CUSTOM_KINDS)}.")


def _file_of(kind: Resource) -> str:
    return next(path for path in definitions() if path.endswith(f"{kind.plural}.yaml"))


def check_rights(installation: Installation) -> Iterator[Result]:
    account, denied = installation.account, installation.denied
    if account is None:
        yield unknown("list serviceaccounts")
    elif not account:
        yield warning(
            "The operator has no ServiceAccount, so its rights cannot be checked.",
            "Install the Helm chart, unless you run `piton run` as yourself.",
        )
    elif denied is None:
        yield unknown("create subjectaccessreviews")
    elif denied:
        lacks_logs = any(each.resource == "pods/log" for each in denied)
        logs = " Without logs it misses most hangs. To accept that, set readPodLogs to false."
        yield problem(
            f"ServiceAccount {account} may not {first_few(map(str, denied), limit=8)}.",
            "Run helm upgrade, or give it the rules in charts/piton/files/." + logs * lacks_logs,
        )
    else:
        yield ok(f"ServiceAccount {account} has all that the operator needs.")


def _check_standby(visible: VisibleCluster, home: str) -> Iterator[Result]:
    """A replica on standby writes nothing, so only its pod shows that it could take over."""
    key, value = names.OPERATOR_SELECTOR.split("=")
    pods = (pod for pod in visible.cache.pods if pod.meta.namespace == home)
    replicas = [pod for pod in pods if pod.meta.labels.get(key) == value]
    if replicas and not any(pod.is_working and not pod.stall for pod in replicas):
        yield problem(
            "No replica runs, so none would take over.",
            f"Keep the old scheduler, and see: kubectl describe pods -n {home}"
            f" -l {names.OPERATOR_SELECTOR}",
        )


def check_leader(visible: VisibleCluster, installation: Installation) -> Iterator[Result]:
    leaders = installation.leaders
    if leaders is None:
        yield unknown(f"read Lease {names.LEASE}")
    elif not leaders:
        yield problem("Piton has never run here.", "Install the Helm chart, or run: piton run")
    elif installation.is_on_standby:
        yield from _check_standby(visible, leaders[0].namespace)
        yield warning(
            "Piton stands by, and places and recovers nothing.",
            "Once ascend-operator and Volcano's scheduler have stopped: kubectl annotate"
            f" -n {leaders[0].namespace} lease/{names.LEASE} {names.STANDBY}-",
        )
    elif not (alive := [each for each in leaders if each.is_alive]):
        logs = f"kubectl logs -n {leaders[0].namespace} -l {names.OPERATOR_SELECTOR}"
        yield problem("No replica leads, so nothing is placed or recovered.", f"See why: {logs}")
    elif len(alive) > 1:
        places = first_few(each.namespace for each in alive)
        yield problem(
            f"{len(alive)} operators lead at once, by the Leases in {places}.",
            "Stop all but one, or give them the same setting namespace.",
        )
    else:
        yield ok(f"{alive[0].holder} holds Lease {alive[0].namespace}/{names.LEASE}.")


def check_schedulers(visible: VisibleCluster, installation: Installation) -> Iterator[Result]:
    found = [*_replaced_components(visible.cache, installation), *_competitors(visible.cache)]
    if found:
        yield from found
    elif visible.sees(resources.POD):
        yield ok("No other gives out Piton's chips.")
    else:
        yield unknown("list pods in all namespaces")


def _replaced_components(cache: ClusterCache, installation: Installation) -> Iterator[Result]:
    # During a migration, these components are meant to run until Piton leaves standby.
    finding = warning if installation.is_on_standby else problem
    beside_volcano = not cache.settings.replaces_volcano and cache.settings.node_selector
    for name, harm in _REPLACED.items():
        pods = (pod for pod in cache.pods if pod.is_live and pod.name.startswith(f"{name}-"))
        pod = next((each for each in pods if not each.group), None)
        if pod and not (beside_volcano and name.startswith("volcano")):
            scale = f"kubectl scale -n {pod.meta.namespace} deployment/{name} --replicas=0"
            yield finding(f"Pod {pod.meta.key} runs, and {harm}.", scale)


def _competitors(cache: ClusterCache) -> Iterator[Result]:
    fix = "Stop that scheduler, or give each its own name and its own nodes."
    warned = (
        gang.meta.key
        for gang in cache.gangs
        if not gang.status.is_over
        and any(each.reason == Reason.COMPETING_SCHEDULER for each in gang.status.warnings)
    )
    if jobs := sorted(job_name(cache, key) for key in warned):
        yield warning(f"Another has written the PodGroup status of {first_few(jobs)}.", fix)
    ours = {node.name for node in cache.our_nodes()}
    placed = (pod for pod in cache.pods if pod.occupies_node and pod.requirements.units)
    foreign = [p for p in placed if p.node in ours and p.scheduler != cache.settings.scheduler_name]
    if foreign:
        pods = first_few(sorted(f"{pod.meta.key} ({pod.scheduler})" for pod in foreign))
        yield warning(f"Pods of another scheduler have chips on Piton's nodes: {pods}.", fix)
