"""`piton check`: where it points, how it reads a file, and whether its outlook comes true."""

import json
from itertools import combinations

import pytest
import yaml

from piton.api import names
from piton.api.base import Key, merged
from piton.api.codes import Code
from piton.cli.text.check import show
from piton.diagnostics.check.documents import MAX_BYTES
from piton.diagnostics.check.review import Reviews
from tests.decisions.workloads.test_validation import INVALID, WARNED
from tests.simulation.diagnosing import reviewed, shown
from tests.simulation.world import World
from tests.support.objects import FORCE, GRACE, ROOT, SAMPLES, job, needs_samples, role

TEXT = (ROOT / "examples" / "pytorch.yaml").read_text()
JOB = json.loads(json.dumps(yaml.safe_load(TEXT)))


def findings(content):
    return [(each.line, each.severity, each.message) for each in reviewed(content).findings]


@needs_samples
def test_every_published_sample_passes():
    found = {p.name: reviewed(p.read_bytes()).count("error") for p in SAMPLES.glob("jobs/*.yaml")}
    assert set(found.values()) == {0}, found


@pytest.mark.parametrize(("manifest", "code", "said"), INVALID.values(), ids=INVALID)
def test_what_the_operator_fails_is_an_error_with_a_field(manifest, code, said):
    errors = [each for each in reviewed(manifest).findings if each.severity == "error"]
    assert {each.code for each in errors} in ({code}, {"WrongType"})
    assert all(each.field for each in errors)


@pytest.mark.parametrize(("manifest", "said"), WARNED.values(), ids=WARNED)
def test_it_warns_in_the_words_that_a_live_job_gets(manifest, said):
    warnings = [each.message for each in reviewed(manifest).findings if each.severity == "warning"]
    live = World(2).submit(manifest).condition("SpecAccepted")["message"]
    assert any(said in each for each in warnings)
    assert all(each in live for each in warnings)


# The old text, the new text, the severity and the fix. The finding is where the new text ends.
MISTAKES = [
    ("framework: pytorch", "framework: PyTorch", "error", "Did you mean pytorch?"),
    ("fault-scheduling: force", "Fault-Scheduling: force", "warning", "mean fault-scheduling?"),
    ("fault-scheduling: force", "pod-rescheduling: on", "error", "Put it in quotes"),
    ("framework: pytorch", "framework: pytorch\n    fault-retry-times: 3", "error", "the number 3"),
    ("backoffLimit: 10", "backofflimit: 10", "error", "Did you mean backoffLimit?"),
    ("backoffLimit: 10", 'backoffLimit: "10"', "error", "Remove the quotes."),
    ("backoffLimit: 10", "backoffLimit: 1\n    backoffLimit: 2", "warning", "also on line 12"),
    ("command: [bash", "comand: [bash", "error", "Did you mean command?"),
    ("Ascend910: 8", "Ascend910: 9", "error", "Use 1 to 8"),
    (
        "    - name: ranktable\n                  mountPath",
        "    - mountPath",
        "error",
        "lacks name",
    ),
    ("kind: AscendJob", "kind: Ascendjob", "error", "kind must be AscendJob"),
    ("kind: AscendJob", "kind: \uff21\uff53\uff43\uff45\uff4e\uff44Job", "error", "kind must be"),
    ("mountPath:", "mountpath:", "error", "Did you mean mountPath?"),
    ("framework: pytorch", "framework\uff1apytorch", "error", "Replace the fullwidth colon."),
    ("framework: pytorch", "framework:\xa0pytorch", "error", "Replace the no-break space."),
    ("  name: resnet", "  name: ResNet", "error", "lower-case"),
    ("  runPolicy:", "\trunPolicy:", "error", "not tabs"),
]


@pytest.mark.parametrize(("old", "new", "severity", "fix"), MISTAKES)
def test_a_mistake_is_found_once_on_its_line(old, new, severity, fix):
    text = TEXT.replace(old, new, 1)
    line = text[: TEXT.index(old) + len(new)].count("\n") + 1
    ((found_on, found_as, message),) = findings(text)
    assert (found_on, found_as) == (line, severity)
    assert fix in message


# Mistakes that have nothing to do with each other, with the code and the field of each.
UNRELATED = {
    ("name: resnet", "name: res.net"): ("InvalidName", "name"),
    ("framework: pytorch", "framework: torch"): ("InvalidFramework", "framework"),
    ("force\n", "force\n    pod-rescheduling: on\n"): ("WrongType", "pod-rescheduling"),
    ("  labels:\n", "  labels:\n    tor-affinity: large\n"): ("InvalidArgument", "tor-affinity"),
    ("metadata:\n", "metadata:\n  annotations: {yarn.memory: x}\n"): ("InvalidRoleKey", "memory"),
    ("AllWorkers", "All"): ("InvalidSuccessPolicy", "successPolicy"),
    ("backoffLimit", "backofLimit"): ("UnknownField", "backofLimit"),
    ("runPolicy:\n", "runPolicy:\n    activeDeadlineSeconds: 0\n"): ("InvalidRunPolicy", "Seconds"),
    ("1\n      template: &", "two\n      template: &"): ("WrongType", "replicas"),
    ("Worker:", "worker:"): ("InvalidReplicaType", "worker"),
    ("Master:\n", "Master:\n      restartPolicy: never\n"): ("InvalidReplicaSpec", "Policy"),
    ("name: ascend", "name: main"): ("InvalidContainer", "name"),
    ("command:", "comand:"): ("UnknownField", "comand"),
    ("Ascend910: 8", "Ascend910: 9"): ("InvalidResourceRequest", "Ascend910"),
    ("limits:\n", "limits:\n                  memory: 8GB\n"): ("InvalidReplicaSpec", "memory"),
    ("name: ranktable", "name: table"): ("InvalidPodTemplate", "name"),
}


def with_mistakes(mistakes):
    text = TEXT
    for old, new in mistakes:
        assert old in text
        text = text.replace(old, new, 1)
    return text


def test_each_of_several_mistakes_gives_its_error_and_nothing_else_does():
    for mistakes in (*combinations(UNRELATED, 1), *combinations(UNRELATED, 2), UNRELATED):
        found = [(e.code, e.field) for e in reviewed(with_mistakes(mistakes)).findings]
        assert len(found) == len(mistakes), (mistakes, found)
        for code, field in map(UNRELATED.get, mistakes):
            assert any(c == code and f.endswith(field) for c, f in found), (mistakes, found)


MINIMUM = {"run_policy": {"schedulingPolicy": {"minAvailable": 4}}}
BLOCKS = {"annotations": {"sp-block": "64"}, **MINIMUM}
ONE_CAUSE = {
    "unreadable replicas": job(roles={"Master": role(1, 16), "Worker": role("x", 16)}, **BLOCKS),
    "quoted replicas": job(roles={"Master": role(1, 16), "Worker": role("3", 16)}, **BLOCKS),
    "a misspelt leader": job(roles={"master": role(1, 16), "Worker": role(3, 16)}, **BLOCKS),
    "a misspelt worker": job(roles={"Master": role(1, 16), "Workers": role(3, 16)}, **BLOCKS),
    "no leader": job(roles={"Worker": role(3, 16)}, **BLOCKS),
    "two leaders": job(roles={"Master": role(2, 16), "Worker": role(3, 16)}, **BLOCKS),
    "a misspelt chip": job(
        roles={"Master": role(1, 16, family="ascend910"), "Worker": role(3, 16)}, **BLOCKS
    ),
    "a bad elastic key": job(annotations={names.ELASTIC: "yes"}, **MINIMUM),
}


@pytest.mark.parametrize("manifest", ONE_CAUSE.values(), ids=ONE_CAUSE)
def test_what_only_follows_from_an_error_is_not_reported(manifest):
    assert len(findings(manifest)) == 1


def test_warnings_come_in_the_same_run_as_errors():
    text = with_mistakes([("framework: pytorch", "framework: torch"), (": force", ": Force")])
    assert [each.code for each in reviewed(text).findings] == ["InvalidFramework", "InvalidValue"]


def test_the_code_is_in_the_text_and_the_json():
    answer = Reviews(files=(reviewed(TEXT.replace("pytorch", "torch")),))
    assert "job.yaml:7: error: InvalidFramework: metadata.labels" in shown(show, answer)
    (finding,) = answer.to_wire()["files"][0]["findings"]
    assert finding.keys() == {"line", "severity", "code", "field", "message"}


def test_every_code_is_given_somewhere():
    source = "".join(path.read_text() for path in (ROOT / "operator" / "piton").rglob("*.py"))
    assert [each for each in Code if f"Code.{each.name}" not in source] == []


STORED = JOB | {"status": {"conditions": []}}
STORED["metadata"] = JOB["metadata"] | {
    "uid": "1",
    "resourceVersion": "7",
    "generation": 1,
    "creationTimestamp": "2026-01-01T00:00:00Z",
    "managedFields": [{"manager": "kubectl", "fieldsV1": {"f:spec": {}}}],
}
AS_SAVED = {
    "CRLF": TEXT.replace("\n", "\r\n"),
    "a byte-order mark": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "empty documents": f"---\n# nothing\n---\n{TEXT}--- # the end\n\n---\n",
    "Chinese comments": TEXT.replace("spec:", "spec:  # 任务规格"),
    "those in GBK": TEXT.replace("spec:", "spec:  # 任务规格").encode("gbk"),
    "no last newline": TEXT.rstrip(),
    "JSON": json.dumps(JOB),
    "JSON with tabs, in UTF-16": json.dumps(JOB, indent="\t").encode("utf-16"),
    "a List": {"apiVersion": "v1", "kind": "List", "items": [{"kind": "Secret"}, JOB]},
    "kubectl get -o yaml": {"apiVersion": "v1", "kind": "List", "items": [STORED], "metadata": {}},
    "a merge": TEXT.replace("template: *trainer", "template: {<<: *trainer}"),
}


@pytest.mark.parametrize("content", AS_SAVED.values(), ids=AS_SAVED)
def test_a_file_as_people_save_it_gives_the_same_result(content):
    review = reviewed(content)
    assert not review.findings
    assert [each.stored for each in review.jobs] == [reviewed(TEXT).jobs[0].stored]


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)
)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (ALIAS_BOMB, "aliases"),
        ("a: &a [*a]", "no anchor"),
        ("[" * 100_000, "nest"),
        ('{"a":' * 100_000, "nested"),
        ("#" * (MAX_BYTES + 1), "MiB"),
        ("[" + "1," * 500_000, "lines and values"),
        (bytes(range(256)), "control character"),
        ("name: {{ .Values.name }}", "render it first"),
    ],
    ids=["aliases", "a cycle", "deep", "deep JSON", "large", "dense", "binary", "a template"],
)
def test_what_is_no_manifest_is_refused(content, said):
    ((_, severity, message),) = findings(content)
    assert (severity, said in message) == ("error", True)


def test_half_a_surrogate_pair_is_an_error_like_any_other():
    ((_, severity, _),) = findings(json.dumps(job(roles={"Master": role(restart="\ud800")})))
    assert severity == "error"


@pytest.mark.parametrize(("between", "fix"), [("", "put --- above it"), ("---\n", "Rename one")])
def test_a_job_that_the_next_would_replace_is_pointed_out(between, fix):
    assert fix in findings(TEXT + between + TEXT)[0][2]


def test_one_bad_document_does_not_stop_the_next():
    review = reviewed(f"a: [\n---\n{TEXT}")
    assert (len(review.findings), len(review.jobs)) == (1, 1)


def watch_outcome(world):
    """Return a function that says what has since become of the job, in the outlook's words."""
    before = world.uids()

    def outcome():
        after = world.wait(60).uids()
        replaced = [pod for pod, uid in before.items() if after.get(pod) != uid]
        if world.state() == "Failed":
            return "The job fails"
        if any(world.marks(names.POD_STATUS)):
            return "The pod is marked"
        by_number = [
            "It is left|It stays",
            "That pod alone|It leaves|A spare",
            "",
            "The whole|It leaves",
        ]
        return by_number[len(replaced)]

    return outcome


EVENTS = {
    "chip_or_node_fault": lambda world: world.break_chip(world.nodes()[1], 0),
    "sub_health": lambda world: world.slow_chip(world.nodes()[1]),
    "crash": lambda world: world.end_pod("train-worker-0", 137),
    "deleted_pod": lambda world: world.delete_pod(Key("default", "train-worker-0")),
}
# What else the response to each event depends on.
CIRCUMSTANCES = {
    "sub_health": [
        {"labels": {"subHealthyStrategy": each}}
        for each in ("ignore", "graceExit", "forceExit", "hotSwitch")
    ],
    "crash": [
        {"labels": labels, "restart": policy}
        for labels in ({}, {"fault-retry-times": "2"})
        for policy in ("Never", "ExitCode")
    ],
}
MODES = {
    "none": {},
    "force": {"labels": FORCE},
    "grace": {"labels": GRACE},
    "pods": {"labels": FORCE | {"pod-rescheduling": "on"}},
    "external": {"labels": {"fault-scheduling": "external-force"}},
    "outside": {"labels": FORCE, "annotations": {names.OUTSIDE_PLATFORM: ""}},
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("what", "more"), [(w, each) for w in EVENTS for each in CIRCUMSTANCES.get(w, [{}])], ids=str
)
def test_the_outlook_comes_true(mode, what, more):
    manifest = job(pods=3, **merged(MODES[mode], more))
    outcome = watch_outcome(world := World(6).submit(manifest))
    EVENTS[what](world)
    predicted = getattr(reviewed(manifest).jobs[0].outlook.responses, what)
    assert predicted.startswith(tuple(outcome().split("|")))
