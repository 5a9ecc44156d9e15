"""`piton check` on what is not an AscendJob: other workloads, PodGroups and Queues."""

import copy

import pytest
import yaml

from piton.api.settings import Settings
from piton.diagnostics.check.review import together
from tests.simulation.diagnosing import reviewed
from tests.simulation.external import template
from tests.support.objects import CHIP, node

VOLCANO = "scheduling.volcano.sh/v1beta1"


def manifest(api_version, kind, spec, **meta):
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": "a", **meta},
        "spec": spec,
    }


def deployment(pod, kind="Deployment"):
    pod["metadata"]["labels"]["app"] = "a"
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "a"}}, "template": pod}
    return manifest("apps/v1", kind, spec)


def queue(spec, **annotations):
    return manifest(VOLCANO, "Queue", spec, annotations=annotations)


WORKLOADS = {
    "Deployment": deployment,
    "StatefulSet": lambda pod: deployment(pod, "StatefulSet"),
    "Pod": lambda pod: manifest("v1", "Pod", pod["spec"], **pod["metadata"]),
    "Job": lambda pod: manifest("batch/v1", "Job", {"template": pod}),
    "Volcano's Job": lambda pod: manifest(
        "batch.volcano.sh/v1alpha1",
        "Job",
        {"tasks": [{"name": "t", "replicas": 2, "template": pod}]},
    ),
    "an unknown kind": lambda pod: manifest("example.com/v1", "Fleet", {"crews": [{"pods": pod}]}),
}
MISTAKES = {
    "none": ({}, []),
    "a misspelt value": ({"labels": {"fault-scheduling": "forse"}}, ["InvalidValue"]),
    "a misspelt key": ({"labels": {"fault_scheduling": "force"}}, ["UnknownKey"]),
    "a size that no node has": (
        {"chips": 9, "nodeSelector": {"accelerator-type": "module-910b-8"}},
        ["InvalidResourceRequest"],
    ),
    "a chip in lower case": ({"family": "ascend910"}, ["InvalidResourceRequest"]),
}


def codes(*objects):
    return [each.code for each in reviewed(yaml.safe_dump_all(objects)).findings]


@pytest.mark.parametrize("make", WORKLOADS.values(), ids=WORKLOADS)
@pytest.mark.parametrize(("options", "want"), MISTAKES.values(), ids=MISTAKES)
def test_a_workload_is_checked_only_if_it_names_our_scheduler(make, options, want):
    ours = make(template(**copy.deepcopy(options)))
    assert (codes(ours), len(reviewed(ours).objects)) == (want, 1)
    theirs = reviewed(make(template(**copy.deepcopy(options), schedulerName="other")))
    assert (theirs.findings, theirs.passed_over) == ((), (ours["kind"],))


def test_a_deployment_is_checked_as_the_api_server_would():
    written = deployment(template(main={"comand": ["x"]}))
    written["spec"]["selector"]["matchLabels"]["app"] = "b"
    assert sorted(codes(written)) == ["SelectorMismatch", "UnknownField"]


def test_a_workload_has_the_labels_of_its_pod_group():
    pod = template(
        labels={"fault-retry-times": "3"}, annotations={"scheduling.k8s.io/group-name": "a"}
    )
    written = deployment(pod)
    bare = manifest(VOLCANO, "PodGroup", {"minMember": 2})
    labelled = manifest(VOLCANO, "PodGroup", {"minMember": 2}, labels={"fault-scheduling": "force"})
    assert (codes(written, bare), codes(written, labelled)) == (["NoEffect"], [])


QUEUES = {
    "sound": (queue({"weight": 2, "capability": {CHIP: 8}}), []),
    "a chip in lower case": (queue({"capability": {CHIP.lower(): 8}}), ["UnknownResource"]),
    "memory in bytes": (queue({"capability": {"memory": 512}}), ["InvalidValue"]),
    "a misspelt field": (queue({"wieght": 2}), ["UnknownField"]),
    "a misspelt policy": (queue({}, **{"piton.sh/policy": "FAIR"}), ["InvalidValue"]),
    "a field of Volcano's": (queue({"extendClusters": [{"name": "far"}]}), ["UnsupportedField"]),
}


@pytest.mark.parametrize(("written", "want"), QUEUES.values(), ids=QUEUES)
def test_queues(written, want):
    assert codes(written) == want


@pytest.mark.parametrize(("nodes", "want"), [(0, []), (1, ["GuaranteeTooLarge"]), (2, [])])
def test_guarantees_are_compared_with_the_nodes_given(nodes, want):
    given = [node(f"n{n}") | {"apiVersion": "v1", "kind": "Node"} for n in range(nodes)]
    text = yaml.safe_dump_all([queue({"guarantee": {"resource": {CHIP: 16}}}), *given])
    answer = together([reviewed(text)], Settings())
    assert [each.code for each in answer.files[0].findings] == want
    assert bool(answer.unseen) == (not nodes)


def damaged(value):
    """Each copy of the value that has one part left out, or replaced by something else."""
    yield from (None, "x", 7, ["x"], {"x": 1})
    if isinstance(value, dict):
        for key, part in value.items():
            yield {k: v for k, v in value.items() if k != key}
            yield from (value | {key: each} for each in damaged(part))
    elif isinstance(value, list) and value:
        yield from ([each, *value[1:]] for each in damaged(value[0]))


def rich_template():
    mounts = [{"name": "t", "mountPath": "/t"}]
    main = {"env": [{"name": "VK_TASK_INDEX", "value": "0"}], "volumeMounts": mounts}
    volumes = [{"name": "t", "configMap": {"name": "rings-config-a"}}]
    return template(labels={"fault-scheduling": "force"}, main=main, volumes=volumes)


WHOLE = {name: make(rich_template()) for name, make in WORKLOADS.items() if name != "StatefulSet"}
WHOLE["Queue"] = queue({"guarantee": {"resource": {CHIP: 8}}}, **{"piton.sh/priority": "1"})
WHOLE["PodGroup"] = manifest(VOLCANO, "PodGroup", {"minResources": {CHIP: 8}}, labels={"a": "b"})
WHOLE["Node"] = node("n0") | {"apiVersion": "v1", "kind": "Node"}


@pytest.mark.parametrize("written", WHOLE.values(), ids=WHOLE)
def test_a_damaged_object_does_not_hide_the_next_ones_mistake(written):
    mistaken = QUEUES["a chip in lower case"][0]
    for each in damaged(written):
        (review,) = together([reviewed(yaml.safe_dump_all([each, mistaken]))], Settings()).files
        assert "UnknownResource" in [found.code for found in review.findings], each
