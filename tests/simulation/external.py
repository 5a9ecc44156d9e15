"""Other controllers' objects, and just enough of the ReplicaSet controller for simulated time."""

from itertools import count

from piton.api.base import Key
from piton.api.resources import EVENT, GANG, POD, POD_GROUP, REPLICA_SET, Resource
from tests.simulation.teams import Shared
from tests.support import objects, promises

DEPLOYMENT = Resource("apps", "v1", "Deployment", "deployments")
VOLCANO_JOB = Resource("batch.volcano.sh", "v1alpha1", "Job", "jobs")


def template(chips=8, labels=None, annotations=None, **spec):
    meta = {"labels": labels or {}, "annotations": annotations or {}}
    return objects.role(1, chips, meta=meta, **{"schedulerName": "volcano"} | spec)["template"]


def pod(name, from_template, owner=None, namespace="default"):
    owners = {"ownerReferences": [owner]} if owner else {}
    meta = from_template["metadata"] | {"name": name, "namespace": namespace} | owners
    return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": from_template["spec"]}


def reference(resource, raw):
    meta = raw["metadata"]
    named = {"name": meta["name"], "uid": meta["uid"], "controller": True}
    return {"apiVersion": resource.api_version, "kind": resource.kind, **named}


def pod_group(name, spec, owner=None, **meta):
    owners = {"ownerReferences": [owner]} if owner else {}
    return {
        "apiVersion": POD_GROUP.api_version,
        "kind": POD_GROUP.kind,
        "metadata": {"name": name, "namespace": "default", **owners, **meta},
        "spec": spec,
    }


def volcano_group(owner, tasks, labels=None, chips=8):
    """As Volcano's job controller makes it, before any pod."""
    size = sum(tasks.values())
    spec = {
        "minMember": size,
        "minTaskMember": tasks,
        "minResources": {objects.CHIP: str(size * chips)},
        "queue": "default",
    }
    group = pod_group(f"{owner['name']}-{owner['uid']}", spec, owner, labels=labels or {})
    return group | {"status": {"phase": "Pending"}}


def volcano_pod(owner, task, index, chips=8, **spec):
    labels = {"volcano.sh/job-name": owner["name"], "volcano.sh/task-spec": task}
    marks = labels | {"scheduling.k8s.io/group-name": f"{owner['name']}-{owner['uid']}"}
    main = {"env": [{"name": "VC_TASK_INDEX", "value": str(index)}]}
    made = template(chips, labels, marks, main=main, **spec)
    return pod(f"{owner['name']}-{task}-{index}", made, owner)


def is_active(raw):
    ended = raw.get("status", {}).get("phase") in ("Succeeded", "Failed")
    return not ended and "deletionTimestamp" not in raw["metadata"]


def rank_of(raw):
    return int(raw["metadata"]["annotations"]["hccl/rankIndex"])


class Hosting(Shared):
    def __init__(self, nodes=0, **settings):
        self._suffixes = count()
        super().__init__(nodes, **{"preemption": False} | settings)

    def deploy(self, name="serve", replicas=2, revision=1, **options):
        """Make or scale one revision of a Deployment."""
        self.put_replica_set(name, replicas, revision, **options)
        return self.wait(3)

    def put_replica_set(self, name, replicas, revision=1, **options):
        key = Key("default", f"{name}-r{revision}")
        if key in self.stored[REPLICA_SET]:
            self.patch(REPLICA_SET, key, {"spec": {"replicas": replicas}})
            return
        owner = self.put(DEPLOYMENT, {"metadata": {"name": name, "namespace": "default"}})
        meta = {
            "name": key.name,
            "namespace": "default",
            "annotations": {"deployment.kubernetes.io/revision": str(revision)},
            "ownerReferences": [reference(DEPLOYMENT, owner)],
        }
        spec = {"replicas": replicas, "template": template(**options)}
        self.put(REPLICA_SET, {"metadata": meta, "spec": spec})

    def run_kubelets(self):
        super().run_kubelets()
        for key, raw in list(self.stored[REPLICA_SET].items()):
            active = [each for each in self.named(f"{key.name}-") if is_active(each)]
            # As the real one does, it removes unbound pods first.
            active.sort(key=lambda each: not promises.node_of(each))
            for extra in active[raw["spec"]["replicas"] :]:
                self.delete_pod(Key("default", extra["metadata"]["name"]))
            for _ in range(raw["spec"]["replicas"] - len(active)):
                name = f"{key.name}-{next(self._suffixes):04}"
                self.put(POD, pod(name, raw["spec"]["template"], reference(REPLICA_SET, raw)))

    def named(self, prefix):
        return [raw for key, raw in self.stored[POD].items() if key.name.startswith(prefix)]

    def serving(self, prefix="serve"):
        """By pod name, the rank of each that is bound and not leaving."""
        bound = (raw for raw in self.named(prefix) if promises.node_of(raw) and is_active(raw))
        return {raw["metadata"]["name"]: rank_of(raw) for raw in bound}

    def only(self, resource):
        (raw,) = self.stored[resource].values()
        return raw

    def group_says(self):
        status = self.only(POD_GROUP)["status"]
        last = status["conditions"][-1]
        return f"{status['phase']} {last['reason']}: {last['message']}"

    def incidents(self):
        gangs = self.stored[GANG].values()
        return [(i["cause"], i["action"]) for gang in gangs for i in gang["status"]["incidents"]]

    def told(self, kind):
        about = (
            raw for raw in self.stored[EVENT].values() if raw["involvedObject"]["kind"] == kind
        )
        return [f"{raw['reason']}: {raw['message']}" for raw in about]
