"""Says why a gang does not fit: what it needs and has, which nodes refuse, and what would help."""

from collections.abc import Collection
from typing import NamedTuple

from piton.api.gang import Notice
from piton.api.quantity import tidy
from piton.api.reasons import Reason
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import PodRequirements
from piton.cluster.wording import NAMED, count, either, first_few
from piton.placement.fit import NOT_SELECTED
from piton.placement.full_nodes import by_cause
from piton.placement.greedy import GreedyTrial
from piton.placement.needs import FilterFailure, Lack
from piton.placement.selection import selected_among

_VALUES_SHOWN = 8
_CAUSES_SHOWN = 8


def explain_shortfall(trial: GreedyTrial, size_field: str = "replicas") -> Notice:
    """The message has no ages or timestamps: an unchanged situation must not cause a write."""
    pod = trial.unseated[0]
    if unready := trial.mounts.unready.values():
        texts = dict.fromkeys(claim.text for claims in unready for claim in claims)
        message = f"The pods wait for their volumes: {first_few(texts, '; ')}."
        return Notice(reason=Reason.VOLUME_NOT_READY, message=message)
    nodes = trial.snapshot.nodes_with_idle(0) if trial.full_nodes else trial.nodes
    if nodes and not any(selected_among(trial.snapshot, nodes, [pod.requirements])):
        return Notice(
            reason=Reason.NO_MATCHING_NODE, message=selector_mismatch(pod.requirements, nodes)
        )

    groups = _causes(trial, pod)
    summary = first_few(map(str, groups), "; ", _CAUSES_SHOWN)
    remedies = dict.fromkeys(filter(None, (group.first.remedy for group in groups)))
    if trial.obstacle:
        message = trial.obstacle + (f" Other nodes: {summary}." if groups else "")
        return Notice(reason=Reason.NETWORK_TOPOLOGY, message=message)
    fewer = [f"lower {size_field}"] if trial.seats else []
    remedy = either([*(remedies or ["add nodes"]), *fewer])
    with_chips = [each for each in trial.pods if each.requirements.family]
    needed = sum(each.requirements.units for each in with_chips)
    found = tidy(sum(each.requirements.units for each in with_chips if each.uid in trial.seats))
    chips = f"Needs {count(needed, 'chip')} and has room for {found}; " if needed else ""
    lacks_chips = pod.requirements.units and (
        not summary or any(group.first.lack is not Lack.OTHER for group in groups)
    )
    return Notice(
        reason=Reason.NOT_ENOUGH_CHIPS if lacks_chips else Reason.NO_NODE_FITS,
        message=f"{chips}{len(trial.seats)} of {count(len(trial.pods), 'pod')} fit. "
        + (f"Nodes: {summary}. " if groups else "There are no other nodes. ")
        + f"To start it, {remedy}.",
    )


def failures_by_node(trial: GreedyTrial) -> dict[str, FilterFailure]:
    """Why each node refuses the first pod that found no seat."""
    pod = trial.unseated[0]
    full = trial.full_nodes.by_node(pod.requirements, trial.needs) if trial.full_nodes else {}
    return trial.failures(pod) | full


class _Cause(NamedTuple):
    """The nodes that give one cause. `node` is the first by name, and `first` is its failure."""

    node: str
    first: FilterFailure
    number: int
    examples: list[str]

    def __str__(self) -> str:
        examples = first_few(self.examples, total=self.number)
        return f"{self.number} {self.first.cause}" + (f" ({examples})" if self.examples else "")


def _causes(trial: GreedyTrial, pod: Pod) -> list[_Cause]:
    ours = {seat.node for seat in trial.seats.values()}
    failures = trial.failures(pod).items()
    # A node that the gang's own pods have filled is not reported as busy.
    asked = by_cause((n, f) for n, f in failures if not (n in ours and f.lack is Lack.IDLE_CHIPS))
    full = trial.full_nodes.by_cause(pod.requirements, trial.needs) if trial.full_nodes else {}
    groups = []
    for cause in asked.keys() | full.keys():
        parts = [part[cause] for part in (asked, full) if cause in part]
        first = sorted(each for part in parts for each in part.first)[:NAMED]
        examples = [each.example for _, each in first if each.example]
        groups.append(_Cause(*first[0], sum(part.number for part in parts), examples))
    # The selector comes last: on a mixed cluster it has the largest count and says the least.
    return sorted(groups, key=lambda each: (each.first is NOT_SELECTED, -each.number, each.node))


def selector_mismatch(requirements: PodRequirements, nodes: Collection[Node]) -> str:
    advice = "Correct the pod template or label the nodes."
    terms = [term.labels for term in requirements.node_terms or ()]
    # With several terms, one that no node meets proves nothing.
    for wanted in requirements.node_selector + (terms[0] if len(terms) == 1 else ()):
        if not any(wanted.matches(node.labels) for node in nodes):
            values = sorted({n.labels[wanted.key] for n in nodes if wanted.key in n.labels})
            found = f"the values that exist are {first_few(values, limit=_VALUES_SHOWN)}"
            found = found if values else f"no node has a label {wanted.key}"
            return f"The pods want a node with label {wanted}, and {found}. {advice}"
    wanted_all = ", ".join(map(str, requirements.node_selector))
    parts = [wanted_all and f"nodeSelector {wanted_all}", "nodeAffinity" if terms else ""]
    unmet = " and ".join(filter(None, parts)) or "nodeAffinity"
    return f"No one node meets all of the pods' {unmet}. {advice}"
