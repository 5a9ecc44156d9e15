"""Judges Queues, HyperNodes and PodGroups."""

from collections.abc import Iterable, Iterator

from piton.api import names, volcano
from piton.api.base import Json
from piton.api.codes import Code
from piton.api.crds import served_schema
from piton.api.paths import Remark
from piton.api.reasons import Reason
from piton.api.resources import HYPER_NODE, NODE, POD_GROUP, QUEUE
from piton.api.settings import Settings
from piton.api.topology import HyperNodeSpec
from piton.cluster.objects.hyper_nodes import HyperNode
from piton.cluster.objects.queue import Queue, QueueProblem
from piton.cluster.objects.records import Group
from piton.cluster.snapshot.snapshot import Snapshot
from piton.diagnostics.check.api_rules import bad_metadata, identity
from piton.diagnostics.check.shape import Mender, SchemaOf, object_schema
from piton.diagnostics.check.verdict import Verdict, elsewhere
from piton.diagnostics.visible_cluster import VisibleCluster
from piton.queueing.guarantees import problems_of
from piton.workloads.ascendjob.advice import value_warnings
from piton.workloads.ascendjob.misplaced_keys import misplaced_keys
from piton.workloads.chip_request import ChipRequest
from piton.workloads.hardware_checks import hardware_errors
from piton.workloads.parsing import parse_around_errors
from piton.workloads.topology import topology_warnings


def judge_queue(written: Json, schema_of: SchemaOf) -> Verdict:
    mender = Mender("A Queue")
    mended = mender.mend(written, object_schema(served_schema(QUEUE), schema_of))
    _, spec, errors = parse_around_errors(
        volcano.QueueSpec, mended.get("spec") or {}, ("spec",), Code.WRONG_TYPE
    )
    errors += bad_metadata(mended)
    stored = {"metadata": identity(mended) | _age(mended) | {"namespace": ""}, "spec": spec}
    try:
        problems = Queue.parse(stored).problems
    except ValueError:
        return Verdict([*mender.errors, *mender.independent(errors)])
    advice = mender.independent(map(_as_remark, problems))
    return Verdict([*mender.errors, *mender.independent(errors)], advice, stored=stored)


def judge_hyper_node(written: Json, schema_of: SchemaOf) -> Verdict:
    mender = Mender("A HyperNode")
    mended = mender.mend(written, object_schema(served_schema(HYPER_NODE), schema_of))
    _, spec, errors = parse_around_errors(
        HyperNodeSpec, mended.get("spec") or {}, ("spec",), Code.WRONG_TYPE
    )
    problem = HyperNode.parse({"metadata": identity(mended), "spec": spec}).problem
    if problem and not (errors or mender.errors):
        errors.append(Remark(("spec", "members"), f"{problem}.", Code.INVALID_VALUE))
    return Verdict([*mender.errors, *mender.independent([*errors, *bad_metadata(mended)])])


def _as_remark(problem: QueueProblem) -> Remark:
    return Remark(problem.path, problem.message, problem.code)


def joint_problems(
    queues: Iterable[Json], nodes: Iterable[Json], settings: Settings
) -> Iterator[tuple[str, Remark]]:
    """With each Queue's name: what is wrong with it in a cluster of just these Queues and Nodes."""
    visible = VisibleCluster(settings, (), "", now=0)
    visible.add(NODE, map(_as_listed, nodes))
    visible.add(QUEUE, map(_as_listed, queues))
    snapshot = Snapshot(visible.cache, 0)
    for queue in visible.cache.queues:
        for problem in problems_of(snapshot, queue):
            if problem.code is Code.PARENT_NOT_FOUND:
                hint = f"{problem.message} If the cluster has it, ignore this."
                yield queue.name, _as_remark(problem._replace(message=hint))
            elif problem not in queue.problems:
                yield queue.name, _as_remark(problem)


def _age(written: Json) -> Json:
    match written:
        case {"metadata": {"creationTimestamp": str(created)}}:
            return {"creationTimestamp": created}
    return {}


def _as_listed(written: Json) -> Json:
    meta = identity(written) | _age(written) | {"namespace": "", "resourceVersion": "1"}
    return {"spec": {}, **written, "metadata": meta | {"uid": meta["name"]}}


def judge_group(written: Json, settings: Settings, schema_of: SchemaOf) -> Verdict | None:
    """None if it is marked as another scheduler's."""
    mender = Mender("A PodGroup")
    mended = mender.mend(written, object_schema(served_schema(POD_GROUP), schema_of))
    _, spec, errors = parse_around_errors(
        volcano.PodGroupSpec, mended.get("spec") or {}, ("spec",), Reason.POD_GROUP_UNREADABLE
    )
    stored = {"metadata": identity(mended), "spec": spec}
    group = Group.parse(stored)
    marked = (group.meta.labels | group.meta.annotations).get(names.SCHEDULER)
    if marked and marked != settings.scheduler_name:
        return None
    own = group_verdict(group, settings)
    errors = mender.independent([*errors, *bad_metadata(mended), *own.errors])
    advice = elsewhere(mender.independent(own.warnings), errors)
    return Verdict([*mender.errors, *errors], advice, stored=stored)


def group_verdict(group: Group, settings: Settings) -> Verdict:
    """What is wrong with a PodGroup, whichever pods join it."""
    request = ChipRequest(group.meta.labels, group.meta.annotations, (), settings)
    advice = [*value_warnings(request), *misplaced_keys({(): group.meta}, request)]
    advice += topology_warnings(group.spec, group.meta.annotations)
    return Verdict(hardware_errors(request), advice)
