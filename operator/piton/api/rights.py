"""RBAC rules for the operator and its users. `make generate` writes them into the chart."""

from collections.abc import Iterator
from typing import NamedTuple

from piton.api import names, resources
from piton.api.base import Json
from piton.api.settings import Settings


class Right(NamedTuple):
    verb: str
    group: str
    resource: str
    name: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}"


class Rule(NamedTuple):
    group: str
    resources: str
    verbs: str
    name: str = ""

    def to_wire(self) -> Json:
        named = {"resourceNames": [self.name]} if self.name else {}
        kinds, verbs = self.resources.split(), self.verbs.split()
        return {"apiGroups": [self.group], "resources": kinds, **named, "verbs": verbs}

    def rights(self) -> Iterator[Right]:
        for resource in self.resources.split():
            yield from (Right(verb, self.group, resource, self.name) for verb in self.verbs.split())


_JOBS, _VOLCANO = resources.ASCEND_JOB.group, resources.POD_GROUP.group

# The chart leaves these two out where the settings do not call for them.
_TO_READ_LOGS, _TO_CHECK_NODES = Rule("", "pods/log", "get"), Rule(_JOBS, "ascendjobs", "create")

# The operator's rules
IN_THE_CLUSTER = (
    Rule("", "namespaces resourcequotas", "list watch"),
    Rule("", "nodes persistentvolumeclaims persistentvolumes", "get list watch patch"),
    Rule("", "pods services", "get list watch create patch delete"),
    Rule("", "pods/binding events", "create"),
    # A kubelet's Events are read before a pod with a storage limit or a probe counts as succeeded.
    Rule("", "events", "list"),
    Rule("", "pods/status", "patch"),
    Rule("", "configmaps", "get list watch create patch"),
    # A node's Lease is read before the node counts as lost, and after a job's last crash.
    Rule(resources.LEASE.group, "leases", "get"),
    Rule("storage.k8s.io", "storageclasses csinodes", "list watch"),
    Rule("apps", "replicasets statefulsets", "list watch"),
    Rule("batch", "jobs", "list watch"),
    Rule(resources.HYPER_NODE.group, "hypernodes", "list watch"),
    Rule("policy", "poddisruptionbudgets", "list watch"),
    Rule("scheduling.k8s.io", "priorityclasses", "list watch"),
    Rule(_JOBS, "ascendjobs", "get list watch delete"),
    # Setting blockOwnerDeletion needs the finalizers right where owner references are policed.
    Rule(_JOBS, "ascendjobs/status ascendjobs/finalizers", "update"),
    Rule(_VOLCANO, "podgroups", "get list watch create patch delete"),
    # podgroups/status is used only where the CRD has that subresource.
    Rule(_VOLCANO, "podgroups/status queues/status", "patch"),
    Rule(_VOLCANO, "queues", "get list watch create"),
    Rule(resources.GANG.group, "gangs", "get list watch create update"),
    Rule(resources.GANG.group, "jobrecords dailyusages", "get list create patch delete"),
    # Helm never upgrades a CRD, so the operator applies its own.
    *(
        Rule("apiextensions.k8s.io", "customresourcedefinitions", "get create patch", each.crd_name)
        for each in resources.OURS
    ),
    _TO_READ_LOGS,
    _TO_CHECK_NODES,
)
IN_ITS_NAMESPACE = (
    Rule(resources.LEASE.group, "leases", "create"),
    Rule(resources.LEASE.group, "leases", "get update", names.LEASE),
)
TO_VIEW = (
    *(Rule(each.group, each.plural, "list") for each in resources.WATCHED),
    Rule(resources.GANG.group, "jobrecords dailyusages", "get list"),
    Rule(resources.LEASE.group, "leases", "get list", names.LEASE),
)
"""What a user needs for the `piton` command to see the whole cluster."""
TO_VIEW_JOBS = tuple(
    Rule(each.group, each.plural, "get list watch")
    for each in (resources.ASCEND_JOB, resources.POD_GROUP, resources.GANG, resources.JOB_RECORD)
)
"""Added to Kubernetes' own roles view, edit and admin."""
TO_EDIT_JOBS = tuple(
    Rule(each.group, each.plural, "create update patch delete deletecollection")
    for each in (resources.ASCEND_JOB, resources.POD_GROUP)
)
"""Added to edit and admin. Not Gangs, which hold a job's chips and the retries that it has left."""


def needed_in_the_cluster(settings: Settings) -> list[Rule]:
    is_used = {_TO_READ_LOGS: settings.read_pod_logs, _TO_CHECK_NODES: settings.node_check_template}
    return [rule for rule in IN_THE_CLUSTER if is_used.get(rule, True)]
