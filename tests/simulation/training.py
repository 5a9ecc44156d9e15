"""Jobs in a `World` that log, hang and crash, and nodes that are bad without saying so."""

import json

from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, CONFIG_MAP, EVENT, NODE, POD
from tests.simulation.world import World
from tests.support import objects
from tests.support.promises import node_of

RETRIES = {"fault-scheduling": "force", "fault-retry-times": "20"}
RESTART = {"piton.sh/on-hang": "restart"}
STEP = {"piton.sh/progress-text": "step"}
TEMPLATE = "checks/pair"
POD_YAML = "spec:\n  containers:\n  - {name: ascend, image: check}\n"


class Training(World):
    def start(self, name="train", pods=2, keys=RESTART | STEP, labels=RETRIES, **options):
        return self.submit(name, pods, annotations=keys, labels=labels, **options)

    def run(self, seconds):
        """Reports come every five minutes, as from a device plugin."""
        while seconds > 0:
            self.wait(min(seconds, 300), step=60)
            seconds -= 300
            for key, raw in list(self.stored[CONFIG_MAP].items()):
                if key.namespace == "kube-system":
                    self.put(CONFIG_MAP, raw)
        return self

    def talk(self, *pods, name="train", seconds=10, text="step"):
        for short in pods or self.pods(name):
            self.logs.repeat(self.pods(name)[short], seconds, text)
        return self

    def freeze(self, name="train", text=None):
        for pod in self.pods(name).values():
            self.logs.stop(pod, text)
        return self

    def idle_chips(self, *nodes, chips=range(8), level="NotHandleFault", **lists):
        for node in nodes:
            faults = [objects.chip_fault(chip, level, "200001002") for chip in chips]
            self.report(node, faults=faults, **lists)
        return self

    def progressing(self, name="train"):
        condition = self.condition("Progressing", name)
        return condition.get("status"), condition.get("reason")

    def attempt(self, name="train"):
        return self.gang(name)["attempt"]

    def evidence(self, name="train"):
        key = Key("default", f"piton-evidence-{name}")
        return self.stored[CONFIG_MAP].get(key, {}).get("data", {})

    def said(self, reason, kind="AscendJob"):
        events = (e for e in self.stored[EVENT].values() if e["involvedObject"]["kind"] == kind)
        return [
            (e["involvedObject"]["name"], e["message"]) for e in events if e["reason"] == reason
        ]

    def crash(self, pod="worker-0", name="train", **how):
        self.end_pod(f"{name}-{pod}", 1, life=100, **how)
        return self.wait(70, step=10)

    def on_node(self, node, annotation):
        text = self.stored[NODE][Key("", node)]["metadata"]["annotations"].get(annotation)
        return json.loads(text or "null")

    def record(self, node):
        return self.on_node(node, "piton.sh/suspicion") or []

    def points(self):
        every = ((key.name, self.record(key.name)) for key in self.stored[NODE])
        sums = {node: sum(each.get("share", 0) for each in record) for node, record in every}
        return {node: round(total, 2) for node, total in sums.items() if total}


class Checked(Training):
    """A cluster with a pair check that takes 20 s."""

    def __init__(self, nodes, bad=(), pod_yaml=POD_YAML, **settings):
        self.bad = dict.fromkeys(bad, "crash")
        """By node: crash, hang, slow, or the reason for which its pods cannot start."""
        self.tried, self._ends_at = [], {}
        super().__init__(nodes, **{"node_check_template": TEMPLATE} | settings)
        if pod_yaml is not None:
            self.put(CONFIG_MAP, objects.config_map(*TEMPLATE.split("/"), {"pod.yaml": pod_yaml}))
        self.settle()

    def _start(self, key, pod):
        how = self.bad.get(node_of(pod), "") if key.namespace == "checks" else ""
        if how.endswith("BackOff"):
            main = {"name": "ascend", "state": {"waiting": {"reason": how}}}
            self.patch(POD, key, {"status": {"phase": "Pending", "containerStatuses": [main]}})
        else:
            super()._start(key, pod)

    def run_kubelets(self):
        self.collect_garbage()
        super().run_kubelets()
        for name, pods in self._running_checks().items():
            nodes = sorted(map(node_of, pods))
            if name not in self._ends_at:
                self._ends_at[name] = self.now + 20
                self.tried.append(tuple(nodes))
            faults = {self.bad.get(node) for node in nodes}
            for pod in pods if self._ends_at[name] <= self.now and "hang" not in faults else ():
                said = json.dumps({"seconds": 50 if "slow" in faults else 20})
                exit = {"exitCode": int("crash" in faults), "message": said}
                main = {"name": "ascend", "state": {"terminated": exit}}
                phase = "Failed" if exit["exitCode"] else "Succeeded"
                status = {"phase": phase, "containerStatuses": [main]}
                self.patch(POD, Key("checks", pod["metadata"]["name"]), {"status": status})

    def _running_checks(self):
        jobs = {}
        for key, pod in self.stored[POD].items():
            if key.namespace == "checks" and pod.get("status", {}).get("phase") == "Running":
                jobs.setdefault(pod["metadata"]["labels"]["job-name"], []).append(pod)
        return {name: pods for name, pods in jobs.items() if len(pods) == 2}

    def verdicts(self, verdict):
        results = ((key.name, self.result(key.name)) for key in self.stored[NODE])
        return [node for node, result in results if result.get("verdict") == verdict]

    def result(self, node):
        return self.on_node(node, "piton.sh/check-result") or {}

    def live_checks(self):
        jobs = (job for key, job in self.stored[ASCEND_JOB].items() if key.namespace == "checks")
        return [job for job in jobs if objects.state_of(job) != "Failed"]
