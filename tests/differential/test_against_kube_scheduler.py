"""Piton's reading of Kubernetes' rules, checked against the real API server and scheduler."""

import pytest

from piton.api import core
from piton.api.resources import POD
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import requirements_of
from tests.differential.clusters import HOME, asking, container, pod
from tests.differential.compare import CASES_PER_CLUSTER, PURE_CASES, compare, prepare
from tests.differential.reference import reference


@pytest.fixture(scope="module")
async def real():
    async with reference() as started:
        await prepare(started)
        yield started


async def test_piton_admits_the_nodes_that_kube_scheduler_does(real):
    findings = await compare(real, range(PURE_CASES + CASES_PER_CLUSTER))
    assert not findings.disagreements
    assert not findings.untried
    assert findings.conditions == {("False", "Unschedulable")}


LIMIT = {"resources": {"limits": {"cpu": "3"}}}
FILLED_IN_ON_PODS = {
    "a lone limit": {"containers": [container(**LIMIT)]},
    "a lone pod-level limit": LIMIT,
    "a pod-level limit over a request": LIMIT | {"containers": [asking(cpu="1")]},
    "hostNetwork": {"hostNetwork": True, "containers": [container(ports=[{"containerPort": 80}])]},
}


@pytest.mark.parametrize("spec", FILLED_IN_ON_PODS.values(), ids=FILLED_IN_ON_PODS)
async def test_a_template_is_sized_like_its_pods(real, spec):
    written = pod("sized", **spec)
    stored_pod = await real.api.create(f"{POD.path(HOME)}?dryRun=All", written)
    stored_template = await real.api.create(
        f"/api/v1/namespaces/{HOME}/podtemplates?dryRun=All",
        {"metadata": written["metadata"], "template": {"spec": written["spec"]}},
    )
    template = core.PodSpec.model_validate(stored_template["template"]["spec"])
    of_pod, as_written = (core.PodSpec.model_validate(x["spec"]) for x in (stored_pod, written))

    def filled_in(each):
        return each.resources, [(c.resources, c.ports) for c in each.containers]

    assert filled_in(template) == filled_in(as_written) != filled_in(of_pod)
    ours, theirs = requirements_of(template, HOME, {}), Pod.parse(stored_pod, 0).requirements
    assert (ours.requests, ours.ports) == (theirs.requests, theirs.ports)
