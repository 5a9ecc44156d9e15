"""Limits on the parts of a pod's spec that are checked one by one, for each node or other pod."""

from piton.api import paths
from piton.api.reasons import Reason
from piton.cluster.objects.requirements import PodRequirements
from piton.workloads.errors import InvalidJobError

MOST_POD_RULES = 16
MOST_EXPRESSIONS = 128
MOST_CLAIMS = 32
MOST_RESOURCES = 64
MOST_HOST_PORTS = 256
MOST_KINDS_OF_POD = 64
_POD_RULES = "podAffinity, podAntiAffinity and topologySpreadConstraints"


def check_pod_limits(pod: PodRequirements, spec: paths.Path) -> None:
    terms = (*pod.affinity, *pod.anti_affinity, *(term for _, term in pod.preferred_pods))
    check_count(spec, len(terms) + len(pod.spread), f"terms in {_POD_RULES}", MOST_POD_RULES)
    selectors = [s for term in terms for s in (term.selector, term.namespace_selector)]
    expressions = sum(len(each or ()) for each in (*selectors, *(s.selector for s in pod.spread)))
    check_count(spec, expressions, f"labels and expressions in {_POD_RULES}", MOST_EXPRESSIONS)
    check_count((*spec, "nodeSelector"), len(pod.node_selector), "labels", MOST_EXPRESSIONS)
    if pod.node_terms and len(pod.node_terms) == 1:
        # Each is tried on every node, to say which one no node meets.
        path, (only,) = (*spec, "affinity", "nodeAffinity"), pod.node_terms
        check_count(path, len(only.labels), "matchExpressions in its one term", MOST_EXPRESSIONS)
    check_count((*spec, "volumes"), len(pod.mounts), "claims", MOST_CLAIMS)
    check_count((*spec, "containers"), len(pod.requests), "resource names", MOST_RESOURCES)
    check_count((*spec, "containers"), len(pod.ports), "host ports", MOST_HOST_PORTS)


def check_count(path: paths.Path, number: int, what: str, most: int) -> None:
    if number > most:
        raise exceeded(path, f" has {number:,} {what}, and the limit is {most:,}. Use fewer.")


def exceeded(path: paths.Path, problem: str) -> InvalidJobError:
    return InvalidJobError(Reason.LIMIT_EXCEEDED, f"{paths.dotted(path)}{problem}", path)
