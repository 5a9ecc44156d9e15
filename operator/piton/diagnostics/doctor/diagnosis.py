"""Runs all the checks, in the order in which their problems should be fixed."""

from piton.api import resources
from piton.diagnostics.doctor import installation_checks, node_checks, queue_checks
from piton.diagnostics.doctor.findings import Outcome, Result
from piton.diagnostics.doctor.installation_checks import Installation
from piton.diagnostics.visible_cluster import WORKLOAD_KINDS, Answer, VisibleCluster

KINDS = (
    resources.NODE,
    resources.CONFIG_MAP,
    resources.QUEUE,
    resources.NAMESPACE,
    *WORKLOAD_KINDS,
)


class Diagnosis(Answer):
    findings: tuple[Result, ...]

    def count(self, outcome: Outcome) -> int:
        return sum(each.outcome == outcome for each in self.findings)


def diagnose(visible: VisibleCluster, installation: Installation) -> Diagnosis:
    checks = {
        "kubernetes": installation_checks.check_release(visible),
        "crds": installation_checks.check_definitions(visible, installation.gang_definition),
        "rights": installation_checks.check_rights(installation),
        "leader": installation_checks.check_leader(visible, installation),
        "schedulers": installation_checks.check_schedulers(visible, installation),
        "nodes": node_checks.check_nodes(visible),
        "health": node_checks.check_health(visible),
        "checks": node_checks.check_pair_checks(visible, sees_template=installation.sees_template),
        "queues": queue_checks.check_queues(visible),
        "leftovers": queue_checks.check_leftovers(visible),
    }
    findings = (each.changed(check=name) for name in checks for each in checks[name])
    return Diagnosis(findings=tuple(findings), unseen=visible.uncertainties())
