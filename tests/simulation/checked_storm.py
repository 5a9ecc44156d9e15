"""The storm with pair checks, a silently bad node, and jobs that hang."""

from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, CONFIG_MAP, NODE, POD
from tests.simulation.storm import NODES, Storm
from tests.simulation.training import POD_YAML
from tests.support import objects, promises

BAD = "n1"


def is_check(raw):
    return "piton.sh/node-check" in raw["metadata"].get("labels", {})


class CheckedStorm(Storm):
    def __init__(self, seed):
        self.verdicts = set()
        checks = {"node_check_template": "default/pair", "node_check_seconds": 40}
        hangs = {"default_on_hang": "restart", "hang_seconds": 20, "hang_pause_seconds": 30}
        super().__init__(seed, node_check_min_nodes=2, **checks, **hangs)
        self.put(CONFIG_MAP, objects.config_map("default", "pair", {"pod.yaml": POD_YAML}))
        self.logs.on_start = lambda pod: self.logs.repeat(pod, 1)

    def put(self, resource, raw):
        """A check's job is deleted and suspended like any other, and gets what that expects."""
        if resource == ASCEND_JOB and "annotations" not in raw["metadata"]:
            raw["metadata"]["annotations"] = {}
            self.put(CONFIG_MAP, objects.reset_config(raw["metadata"]["name"]))
        return super().put(resource, raw)

    def deliver(self, resource, raw, *, deleted):
        if resource == NODE and (verdict := promises.check_result(raw).get("verdict")):
            self.verdicts.add(verdict)
            assert verdict != "Failed" or raw["metadata"]["name"] == BAD, promises.check_result(raw)
        super().deliver(resource, raw, deleted=deleted)

    def planned(self, gang, plan):
        # A check may use the idle chips that a Queue is guaranteed.
        if not gang.group.is_check and not any(map(is_check, self.stored[ASCEND_JOB].values())):
            super().planned(gang, plan)

    def pass_time(self):
        super().pass_time()
        self.look()
        if self.random.random() < 0.01 and self.stored[ASCEND_JOB]:
            for pod in self.pods(self.random.choice(list(self.stored[ASCEND_JOB])).name).values():
                self.logs.stop(pod)

    def patch(self, resource, key, patch):
        """A check's own process fails only on the bad node, or in a pair with it."""
        stored = self.stored[resource][key]
        exits = str(patch.get("status", {}).get("containerStatuses"))
        is_crash = "'exitCode': 1" in exits and "reason" not in patch["status"]
        if resource == POD and is_check(stored) and is_crash and not self._is_with_bad(stored):
            return stored
        return super().patch(resource, key, patch)

    def _is_with_bad(self, pod):
        return BAD in self.nodes(pod["metadata"]["labels"]["job-name"])

    def run_kubelets(self):
        self.collect_garbage()
        super().run_kubelets()
        for key, pod in list(self.stored[POD].items()):
            runs = is_check(pod) and pod.get("status", {}).get("phase") == "Running"
            if (
                runs
                and promises.node_of(pod) not in self.dead
                and (self.calm or self.random.random() < 0.3)
            ):
                self.end_pod(key.name, int(self._is_with_bad(pod) and not self.calm))

    def heal(self, node=None):
        super().heal(node)
        if (
            self.calm
            and promises.check_result(self.stored[NODE][Key("", node)]).get("verdict") == "Failed"
        ):
            self.mark_node(node, {"piton.sh/check-result": None})

    def mark_node(self, node, annotations):
        self.patch(NODE, Key("", node), {"metadata": {"annotations": annotations}})

    def calm_down(self):
        for pod in self.stored[POD].values():
            self.logs.repeat(pod, 1)
        super().calm_down()
        results = [promises.check_result(self.stored[NODE][Key("", node)]) for node in NODES]
        assert not any(each.keys() & {"check", "due"} for each in results), results
