"""Queues and their jobs, for tests of sharing."""

from piton.api.base import Key, format_time
from piton.api.resources import ASCEND_JOB, NAMESPACE, PRIORITY_CLASS, QUEUE
from tests.simulation.world import World
from tests.support import objects


def queue(name, spec=None, **annotations):
    """`share_weight=200` is the annotation piton.sh/share-weight."""
    marks = {f"piton.sh/{key.replace('_', '-')}": str(value) for key, value in annotations.items()}
    return {
        "apiVersion": "scheduling.volcano.sh/v1beta1",
        "kind": "Queue",
        "metadata": {"name": name, "annotations": marks},
        "spec": spec or {},
    }


def nested(parent="", *, deserved=0, guarantee=0, cap=None, **more):
    """A Queue's spec, with amounts in chips."""
    return {
        "parent": parent,
        "deserved": {objects.CHIP: deserved} if deserved else {},
        "guarantee": {"resource": {objects.CHIP: guarantee} if guarantee else {}},
        "capability": {} if cap is None else {objects.CHIP: cap},
        **more,
    }


def namespace(name, queue=None):
    marks = {"scheduling.volcano.sh/queue-name": queue} if queue else {}
    return {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": name, "annotations": marks},
    }


def team_job(name, team, pods=1, chips=8, *, priority="", on=None, **options):
    policy = {"schedulingPolicy": {"queue": team, "priorityClass": priority}}
    where = {"nodeSelector": {"kubernetes.io/hostname": on}} if on else {}
    return objects.job(name, pods, chips, run_policy=policy, **where, **options)


class Shared(World):
    """Two fair-share queues, x and y, with preemption on and no calm after the start."""

    def __init__(self, nodes=0, **settings):
        super().__init__(nodes, **{"preemption": True, "init_stability": 0} | settings)
        self.add_queue("x")
        self.add_queue("y")

    def add_queue(self, name, spec=None, **annotations):
        self.put(QUEUE, queue(name, spec, **annotations))
        return self

    def add_guarantee(self, name, chips):
        return self.add_queue(name, {"guarantee": {"resource": {objects.CHIP: chips}}}).settle()

    def default_to(self, queue):
        self.put(NAMESPACE, namespace("default", queue))
        return self.settle()

    def add_priority(self, name, value, **fields):
        self.put(PRIORITY_CLASS, {"metadata": {"name": name}, "value": value, **fields})

    def add(self, *args, **options):
        """A second later than the last, so that ages differ."""
        self.now += 1
        return self.submit(team_job(*args, **options))

    def skip(self, seconds):
        """Faster than `wait`, where nothing is due in between."""
        self.now += seconds
        for node in self._constants.keys() - self.dead:
            self.report(node)
        return self.settle()

    def checkpoint(self, name, seconds_ago):
        marks = {"piton.sh/last-checkpoint": format_time(self.now - seconds_ago)}
        return self.edit({"metadata": {"annotations": marks}}, name)

    def finish(self, name):
        for short in self.pods(name):
            self.end_pod(f"{name}-{short}", namespace=self.namespace_of(name))
        return self.settle()

    def fail(self, name="old", pods=2, **run_policy):
        """A job of Queue x whose first worker crashes. Its other pods run on."""
        job = team_job(name, "x", pods)
        job["spec"]["runPolicy"] |= run_policy
        self.submit(job).end_pod(f"{name}-worker-0", 1)
        assert self.wait(15).state(name) == "Failed"
        return self

    def namespace_of(self, name):
        return self.job(name)["metadata"]["namespace"]

    def running(self):
        names = (key.name for key in self.stored[ASCEND_JOB])
        return sorted(name for name in names if self.state(name) == "Running")

    def evicted(self):
        names = (key.name for key in self.stored[ASCEND_JOB])
        return sorted(name for name in names if self.gang(name)["incidents"])

    def why(self, name):
        found = self.condition("Scheduled", name)
        return f"{found['reason']}: {found['message']}"

    def allocated(self, *names):
        amounts = (self.queue_status(name)["allocated"] for name in names)
        return [int(each.get(objects.CHIP, 0)) for each in amounts]

    def queue_status(self, name):
        return self.stored[QUEUE][Key("", name)]["status"]
