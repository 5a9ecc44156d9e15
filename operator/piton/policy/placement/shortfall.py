"""Says why a gang does not fit: how much it needs and has, who objects, and what would help."""

from collections.abc import Collection

from piton.api.gang import Notice
from piton.model.demand import Demand
from piton.model.node import Node
from piton.model.wording import count, either, first_few
from piton.policy.placement.fit import NOT_SELECTED
from piton.policy.placement.needs import Objection
from piton.policy.placement.node_rules import selects
from piton.policy.placement.trial import Trial

NO_MATCHING_NODE = "NoMatchingNode"
VOLUME_NOT_READY = "VolumeNotReady"
_VALUES_SHOWN = 8
_CAUSES_SHOWN = 8


def explain(trial: Trial, size_field: str = "replicas") -> Notice:
    """No ages or timestamps: an unchanged situation must not cause a write."""
    pod = next(pod for pod in trial.pods if pod.uid not in trial.seats)
    if unready := trial.unready_claims():
        message = f"The pods wait for their volumes: {first_few(unready, '; ')}."
        return Notice(reason=VOLUME_NOT_READY, message=message)
    nodes = [room.node for room in trial.rooms.values()]
    if nodes and not any(selects(pod.demand, node) for node in nodes):
        return Notice(reason=NO_MATCHING_NODE, message=_unmatched(pod.demand, nodes))

    ours = {seat.node for seat in trial.seats.values()}
    by_cause: dict[str, list[Objection]] = {}
    for name, objection in sorted(trial.objections(pod).items()):
        if not (name in ours and objection.cause == "busy"):
            by_cause.setdefault(objection.cause, []).append(objection)
    # The selector comes last: on a mixed cluster it is the largest count and the least news.
    groups = sorted(by_cause.values(), key=lambda each: (each[0] is NOT_SELECTED, -len(each)))
    nodes_said = first_few(map(_counted, groups), "; ", _CAUSES_SHOWN)
    remedies = dict.fromkeys(filter(None, (group[0].remedy for group in groups)))
    if trial.obstacle:
        message = trial.obstacle + (f" Other nodes: {nodes_said}." if groups else "")
        return Notice(reason="NetworkTopology", message=message)
    fewer = [f"lower {size_field}"] if trial.seats else []
    remedy = either([*(remedies or ["add nodes"]), *fewer])
    needed = sum(each.demand.chips for each in trial.pods)
    found = sum(each.demand.chips for each in trial.pods if each.uid in trial.seats)
    chips = f"Needs {count(needed, 'chip')} and has room for {found}; " if needed else ""
    lacks_chips = pod.demand.units and (
        not nodes_said or any(group[0].lacks_chips for group in groups)
    )
    return Notice(
        reason="NotEnoughChips" if lacks_chips else "NoNodeFits",
        message=f"{chips}{len(trial.seats)} of {count(len(trial.pods), 'pod')} fit. "
        + (f"Nodes: {nodes_said}. " if groups else "There are no other nodes. ")
        + f"To start it, {remedy}.",
    )


def _counted(objections: list[Objection]) -> str:
    examples = first_few(each.example for each in objections if each.example)
    return f"{len(objections)} {objections[0].cause}" + (f" ({examples})" if examples else "")


def _unmatched(demand: Demand, nodes: Collection[Node]) -> str:
    terms = [term.labels for term in demand.node_terms or ()]
    # With several terms, one that no node meets proves nothing.
    for wanted in demand.node_selector + (terms[0] if len(terms) == 1 else ()):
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
    wanted_all = ", ".join(map(str, demand.node_selector))
    parts = [wanted_all and f"nodeSelector {wanted_all}", "nodeAffinity" if terms else ""]
    return (
        f"No one node meets all of the pods' {' and '.join(filter(None, parts)) or 'nodeAffinity'}."
        " Correct the pod template or label the nodes."
    )
