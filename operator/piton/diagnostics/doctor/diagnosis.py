"""All the checks, in the order in which to mend what they find."""

from itertools import chain

from piton.api import resources
from piton.diagnostics.doctor.findings import Outcome, Result
from piton.diagnostics.doctor.installation import (
    Installation,
    check_definitions,
    check_leader,
    check_release,
    check_rights,
    check_standby,
    is_standing_by,
)
from piton.diagnostics.doctor.node_checks import check_health, check_nodes
from piton.diagnostics.doctor.other_schedulers import check_other_schedulers
from piton.diagnostics.visible_cluster import WHO_HAS_WHAT, Answer, VisibleCluster

KINDS = (resources.NODE, resources.CONFIG_MAP, resources.QUEUE, *WHO_HAS_WHAT)


class Diagnosis(Answer):
    findings: tuple[Result, ...]

    def count(self, outcome: Outcome) -> int:
        return sum(each.outcome == outcome for each in self.findings)


def diagnose(visible: VisibleCluster, installation: Installation) -> Diagnosis:
    checks = {
        "kubernetes": check_release(visible),
        "crds": check_definitions(visible, installation.gang_definition),
        "rights": check_rights(installation),
        "leader": chain(
            check_standby(visible, installation.leaders), check_leader(installation.leaders)
        ),
        "schedulers": check_other_schedulers(
            visible, standing_by=is_standing_by(installation.leaders)
        ),
        "nodes": check_nodes(visible),
        "health": check_health(visible),
    }
    findings = (each.changed(check=name) for name in checks for each in checks[name])
    return Diagnosis(findings=tuple(findings), unseen=visible.uncertainties())
