"""Says why a gang does not fit: how much it needs and has, who objects, and what would help."""

import heapq
from collections.abc import Collection
from itertools import chain, islice
from typing import NamedTuple

from piton.api.gang import Notice
from piton.api.reasons import Reason
from piton.cluster.objects.node import Node, selects
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import PodRequirements
from piton.cluster.wording import NAMED, count, either, first_few
from piton.placement.fit import NOT_SELECTED
from piton.placement.full_nodes import by_cause
from piton.placement.greedy import GreedyTrial
from piton.placement.needs import FilterFailure, Lack

_VALUES_SHOWN = 8
_CAUSES_SHOWN = 8


def explain(trial: GreedyTrial, size_field: str = "replicas") -> Notice:
    """No ages or timestamps: an unchanged situation must not cause a write."""
    pod = next(pod for pod in trial.pods if pod.uid not in trial.seats)
    if unready := trial.unready_claims():
        message = f"The pods wait for their volumes: {first_few(unready, '; ')}."
        return Notice(reason=Reason.VOLUME_NOT_READY, message=message)
    nodes = (
        trial.full_nodes.snapshot.nodes_with_idle(0)
        if trial.full_nodes
        else [r.node for r in trial.capacities.values()]
    )
    if nodes and not any(selects(pod.requirements, node) for node in nodes):
        return Notice(reason=Reason.NO_MATCHING_NODE, message=_unmatched(pod.requirements, nodes))

    groups = _objectors(trial, pod)
    nodes_said = first_few(map(str, groups), "; ", _CAUSES_SHOWN)
    remedies = dict.fromkeys(filter(None, (group.first.remedy for group in groups)))
    if trial.obstacle:
        message = trial.obstacle + (f" Other nodes: {nodes_said}." if groups else "")
        return Notice(reason=Reason.NETWORK_TOPOLOGY, message=message)
    fewer = [f"lower {size_field}"] if trial.seats else []
    remedy = either([*(remedies or ["add nodes"]), *fewer])
    needed = sum(each.requirements.chips for each in trial.pods)
    found = sum(each.requirements.chips for each in trial.pods if each.uid in trial.seats)
    chips = f"Needs {count(needed, 'chip')} and has room for {found}; " if needed else ""
    lacks_chips = pod.requirements.units and (
        not nodes_said or any(group.first.lack is not Lack.OTHER for group in groups)
    )
    return Notice(
        reason=Reason.NOT_ENOUGH_CHIPS if lacks_chips else Reason.NO_NODE_FITS,
        message=f"{chips}{len(trial.seats)} of {count(len(trial.pods), 'pod')} fit. "
        + (f"Nodes: {nodes_said}. " if groups else "There are no other nodes. ")
        + f"To start it, {remedy}.",
    )


def failures_by_node(trial: GreedyTrial) -> dict[str, FilterFailure]:
    """To the first pod that found no seat."""
    pod = next(pod for pod in trial.pods if pod.uid not in trial.seats)
    full = (
        trial.full_nodes.failures(pod.requirements, trial.needs).values()
        if trial.full_nodes
        else ()
    )
    return trial.failures(pod) | dict(chain.from_iterable(full))


class _FailedNodes(NamedTuple):
    """The nodes that give one cause."""

    node: str
    first: FilterFailure
    number: int
    examples: list[str]

    def __str__(self) -> str:
        examples = first_few(self.examples, total=self.number)
        return f"{self.number} {self.first.cause}" + (f" ({examples})" if self.examples else "")


def _objectors(trial: GreedyTrial, pod: Pod) -> list[_FailedNodes]:
    ours = {seat.node for seat in trial.seats.values()}
    said = trial.failures(pod).items()
    asked = by_cause(
        (n, each) for n, each in said if not (n in ours and each.lack is Lack.IDLE_CHIPS)
    )
    full = trial.full_nodes.failures(pod.requirements, trial.needs) if trial.full_nodes else {}
    groups = []
    for cause in asked.keys() | full.keys():
        some, others = asked.get(cause, []), full.get(cause, [])
        first = list(islice(heapq.merge(some, others), NAMED))
        examples = [each.example for _, each in first if each.example]
        groups.append(_FailedNodes(*first[0], len(some) + len(others), examples))
    # The selector comes last: on a mixed cluster it is the largest count and the least news.
    return sorted(groups, key=lambda each: (each.first is NOT_SELECTED, -each.number, each.node))


def _unmatched(requirements: PodRequirements, nodes: Collection[Node]) -> str:
    terms = [term.labels for term in requirements.node_terms or ()]
    # With several terms, one that no node meets proves nothing.
    for wanted in requirements.node_selector + (terms[0] if len(terms) == 1 else ()):
        if not any(wanted.matches(node.labels) for node in nodes):
            values = sorted(
                {node.labels[wanted.key] for node in nodes if wanted.key in node.labels}
            )
            exist = f"the values that exist are {first_few(values, limit=_VALUES_SHOWN)}"
            return (
                f"The pods want a node with label {wanted}, and "
                + (exist if values else f"no node has a label {wanted.key}")
                + ". Correct the pod template or label the nodes."
            )
    wanted_all = ", ".join(map(str, requirements.node_selector))
    parts = [wanted_all and f"nodeSelector {wanted_all}", "nodeAffinity" if terms else ""]
    return (
        f"No one node meets all of the pods' {' and '.join(filter(None, parts)) or 'nodeAffinity'}."
        " Correct the pod template or label the nodes."
    )
