"""Checks of Kubernetes, the CRDs, the operator's rights and its leader."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from piton.api import names, resources
from piton.api.base import Json
from piton.api.crds import definitions
from piton.api.resources import Resource
from piton.api.rights import Right
from piton.cluster.wording import first_few
from piton.diagnostics.doctor.findings import Result, ok, problem, unknown, warning
from piton.diagnostics.visible_cluster import VisibleCluster

OLDEST_RELEASE = (1, 21)
_CUSTOM = (resources.ASCEND_JOB, resources.POD_GROUP, resources.QUEUE, resources.GANG)


class Leader(NamedTuple):
    namespace: str
    holder: str
    is_alive: bool
    on_standby: bool = False


class Installation(NamedTuple):
    """What is not in the operator's own view. None is what the user may not see."""

    leaders: Sequence[Leader] | None = None
    gang_definition: Json | None = None
    account: str | None = None
    """The operator's ServiceAccount. Empty if there is none."""
    denied: Sequence[Right] | None = None


def check_release(visible: VisibleCluster) -> Iterator[Result]:
    version, oldest = (".".join(map(str, each)) for each in (visible.release, OLDEST_RELEASE))
    if visible.release < OLDEST_RELEASE:
        yield problem(f"Version {version} is too old.", f"Upgrade to {oldest} or later.")
    else:
        yield ok(f"Version {version}.")


def check_definitions(visible: VisibleCluster, gangs: Json | None) -> Iterator[Result]:
    missing = [
        each for each in _CUSTOM if each in visible.gaps and not visible.gaps[each].is_installed
    ]
    if missing:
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
        yield ok(f"{', '.join(each.kind for each in _CUSTOM)}.")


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
        yield problem(
            f"ServiceAccount {account} may not {first_few(map(str, denied), limit=8)}.",
            "Run helm upgrade, or give it the rules in charts/piton/files/.",
        )
    else:
        yield ok(f"ServiceAccount {account} has all that the operator needs.")


def is_standing_by(leaders: Sequence[Leader] | None) -> bool:
    if not leaders or any(each.is_alive for each in leaders):
        return False
    return leaders[0].on_standby


def check_standby(visible: VisibleCluster, leaders: Sequence[Leader] | None) -> Iterator[Result]:
    """A replica on standby writes nothing, so only its pod shows that it could take over."""
    if not leaders or not is_standing_by(leaders):
        return
    home, (key, value) = leaders[0].namespace, names.OPERATOR_SELECTOR.split("=")
    near = (pod for pod in visible.cache.pods if pod.meta.namespace == home)
    replicas = [pod for pod in near if pod.meta.labels.get(key) == value]
    if replicas and not any(pod.is_working and not pod.stall for pod in replicas):
        yield problem(
            "No replica runs, so none would take over.",
            f"Keep the old scheduler, and see: kubectl describe pods -n {home}"
            f" -l {names.OPERATOR_SELECTOR}",
        )


def check_leader(leaders: Sequence[Leader] | None) -> Iterator[Result]:
    if leaders is None:
        yield unknown(f"read Lease {names.LEASE}")
    elif not leaders:
        yield problem("Piton has never run here.", "Install the Helm chart, or run: piton run")
    elif is_standing_by(leaders):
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
