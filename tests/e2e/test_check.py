"""`piton check` agrees with kubectl, the API server and the operator."""

import copy
import json

import pytest
import yaml

from piton.api.base import merged
from piton.diagnostics.check.documents import documents
from piton_sandbox import SandboxError
from tests.decisions.workloads.test_validation import INVALID, WARNED
from tests.simulation.diagnosing import reviewed
from tests.support.objects import job, role, state_of


def pod(**options):
    return job(roles={"Master": role(**options)})


def edited(patch):
    return merged(job(), patch)


GOOD = {
    "plain": job(),
    "a number as a quantity": pod(requests={"cpu": 1.5}),
    "a named port": pod(main={"ports": [{"name": "web", "containerPort": 80}]}),
    "a probe": pod(main={"livenessProbe": {"httpGet": {"port": 80}}}),
    "an empty label": job(labels={"note": ""}),
    "a large number": job(run_policy={"backoffLimit": 2**40}),
    "a null": job(run_policy={"backoffLimit": None}),
    "a template's own name": pod(meta={"name": "ignored"}),
}
BAD = {
    "on as a label": job(labels={"pod-rescheduling": True}),
    "a number as a label": job(labels={"fault-retry-times": 3}),
    "a number as an annotation": job(annotations={"sp-block": 16}),
    "on as a template's label": pod(meta={"labels": {"pod-rescheduling": True}}),
    "a space in a label": job(labels={"note": "a b"}),
    "a space in a template's label": pod(meta={"labels": {"note": "a b"}}),
    "a bad key": job(annotations={"a/b/c": "x"}),
    "an unknown field": edited({"spec": {"runpolicy": {}}}),
    "an unknown field of metadata": edited({"metadata": {"label": {}}}),
    "an unknown field of a pod": pod(main={"comand": ["train"]}),
    "replicas as text": pod(replicas="1"),
    "too large a number": job(run_policy={"backoffLimit": 2**70}),
    "no spec": edited({"spec": None}),
    "another version": job() | {"apiVersion": "mindxdl.gitee.com/v2"},
    "a number in env": pod(main={"env": [{"name": "A", "value": 1}]}),
    "a command as text": pod(main={"command": "train.sh"}),
    "a mount without a volume": pod(main={"volumeMounts": [{"name": "v", "mountPath": "/v"}]}),
    "a volume twice": pod(volumes=[{"name": "v", "emptyDir": {}}] * 2),
    "a pull policy": pod(main={"imagePullPolicy": "always"}),
    "a port": pod(main={"ports": [{"containerPort": 70000}]}),
    "a request above its limit": pod(
        main={"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}
    ),
    "a resource": pod(requests={"mem": "1Gi"}),
    "a toleration": pod(tolerations=[{"key": "a", "operator": "exists"}]),
    "Exists with a value": pod(tolerations=[{"key": "a", "operator": "Exists", "value": "b"}]),
    "a toleration of nothing": pod(tolerations=[{"effect": "NoSchedule"}]),
    "a role key": job(annotations={"yarn.memory": "lots"}),
}
CASES = (
    GOOD
    | BAD
    | {name: case[0] for name, case in INVALID.items()}
    | {name: case[0] for name, case in WARNED.items() if name != "a rank table file"}
)
STUCK = ("InvalidRoleKey", "SyncServiceFailed")


def is_refused(raw):
    conditions = raw.get("status", {}).get("conditions", [])
    return state_of(raw) == "Failed" or any(c["reason"] in STUCK for c in conditions)


async def test_its_verdict_is_the_clusters(cluster, sandbox, tmp_path):
    await sandbox.add_nodes(2)
    names, passes = {}, {}
    for number, (case, manifest) in enumerate(copy.deepcopy(CASES).items()):
        if manifest["metadata"]["name"] == "train":
            manifest["metadata"]["name"] = f"case-{number}"
        names[case], passes[case] = (
            manifest["metadata"]["name"],
            not reviewed(manifest).count("error"),
        )
        (tmp_path / f"{number}.yaml").write_text(yaml.safe_dump(manifest))
    with pytest.raises(SandboxError):
        await sandbox.kubectl("apply", "-f", tmp_path)
    stored = await sandbox.kubectl("get", "acjob", "-o", "jsonpath={.items[*].metadata.name}")
    taken = {case: name for case, name in names.items() if name in stored.split()}

    await cluster.until(
        lambda: all(is_refused(cluster.job(n)) or cluster.pods(n) for n in taken.values())
    )
    runs = {case: case in taken and not is_refused(cluster.job(names[case])) for case in CASES}
    assert [case for case in CASES if passes[case] != runs[case]] == []
    assert all(passes[case] for case in GOOD)
    assert not any(passes[case] for case in BAD)


SCALARS = (
    "y n Yes NO on Off true ~ null 010 09 0o17 0x1f 0b11 1_000 +1 -0 1e3 1.0 .5 1.5e-3 1e 12:30"
    " 2026-01-02 1.2.3 0.0.0.0 = 8Gi 500m 80E01801 81078603 !!str_1 '1' \"on\""
)
YAML = (
    "apiVersion: x.example/v1\nkind: X\nmetadata: {name: x}\n"
    "base: &base {a: 1, b: 2}\nbefore: {a: 3, <<: *base}\nafter: {<<: *base, a: 3}\n"
    "both: {<<: [{a: 4}, *base]}\nkeys: {1: a, on: b}\ntwice: {a: 1, a: 2}\nscalars:\n"
) + "".join(f"  - {each.replace('str_', 'str ')}\n" for each in SCALARS.split())


async def test_yaml_is_read_as_kubectl_reads_it(sandbox):
    local = ("patch", "--local", "-f", "-", "--type", "merge", "-p", "{}", "-o", "json")
    theirs = json.loads(await sandbox.kubectl(*local, stdin=YAML))
    (ours,) = documents(YAML.encode())
    assert json.dumps(ours.tree.value, sort_keys=True) == json.dumps(theirs, sort_keys=True)
