"""Just enough of three serving controllers for simulated time, each modelled on its source."""

from piton.api.base import Key
from piton.api.resources import GANG, POD, POD_GROUP, STATEFUL_SET, Resource
from tests.simulation.external import Hosting, is_active, pod, pod_group, reference, template
from tests.support import objects, promises

LWS = Resource("leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet", "leaderworkersets")
INSTANCE_SET = Resource("mindcluster.huawei.com", "v1", "InstanceSet", "instancesets")
POD_SET = Resource("orchestration.aibrix.ai", "v1alpha1", "PodSet", "podsets")
ROLE_SET = Resource("orchestration.aibrix.ai", "v1alpha1", "RoleSet", "rolesets")
GROUP_NAME, L = "scheduling.k8s.io/group-name", "leaderworkerset.sigs.k8s.io/"
EXCLUSIVE = L + "exclusive-topology"


def marked(from_template, labels=None, annotations=None, **spec):
    meta = from_template["metadata"]
    meta = {
        "labels": meta["labels"] | (labels or {}),
        "annotations": meta["annotations"] | (annotations or {}),
    }
    return {"metadata": meta, "spec": from_template["spec"] | spec}


class Serving(Hosting):
    """Each of its `controllers` is a function that is called whenever the kubelets run."""

    def __init__(self, nodes=0, **settings):
        self.controllers, self.is_paused = [], False
        super().__init__(nodes, **settings)

    def run_kubelets(self):
        super().run_kubelets()
        for controller in () if self.is_paused else self.controllers:
            controller()
        self.collect_garbage()

    def make(self, resource, name, owner=None, **spec):
        owners = {"ownerReferences": [owner]} if owner else {}
        raw = {"metadata": {"name": name, "namespace": "default", **owners}, "spec": spec}
        return reference(resource, self.put(resource, raw))

    def find(self, name, resource=POD):
        return self.stored[resource].get(Key("default", name))

    def places(self, prefix=""):
        bound = (raw for raw in self.named(prefix) if promises.node_of(raw) and is_active(raw))
        return {raw["metadata"]["name"]: promises.node_of(raw) for raw in bound}

    def pod_uids(self):
        return {key.name: raw["metadata"]["uid"] for key, raw in self.stored[POD].items()}

    def replaced_since(self, uids):
        return sorted(name for name, uid in uids.items() if self.pod_uids().get(name) != uid)

    def gang_of(self, workload):
        statuses = (raw["status"] for raw in self.stored[GANG].values())
        (found,) = (each for each in statuses if each.get("workload") == workload)
        return found


class LeaderWorkerSet:
    """With `gang`, the controller's setting for Volcano is on."""

    def __init__(
        self,
        world,
        name="m",
        replicas=1,
        size=2,
        *,
        gang=True,
        leader_ready=False,
        exclusive=None,
        leader=None,
        queue="",
        **worker,
    ):
        self.world, self.name, self.replicas, self.size, self.gang = (
            world,
            name,
            replicas,
            size,
            gang,
        )
        self.leader_ready, self.exclusive, self.queue, self.revision = (
            leader_ready,
            exclusive,
            queue,
            "r1",
        )
        self.worker = template(**worker)
        self.leader = template(**leader) if leader else self.worker
        self.loading = False
        """No leader is Ready."""
        owner = world.make(LWS, name)
        self._leaders = world.make(STATEFUL_SET, name, owner, replicas=replicas)
        self._begun = set()
        world.controllers.append(self.reconcile)

    def reconcile(self):
        names = [f"{self.name}-{group}" for group in range(self.replicas)]
        for raw in self.world.named(f"{self.name}-"):
            if raw["metadata"]["name"].count("-") == 1 and raw["metadata"]["name"] not in names:
                self._delete_group(raw["metadata"]["name"])
        for group, name in enumerate(names):
            self._reconcile_group(group, name)
        leaders = list(map(self.world.find, names))
        old = [each for each in leaders if each and self._revision_of(each) != self.revision]
        if old and len(self.world.places(f"{self.name}-")) == self.replicas * self.size:
            self._delete_group(old[-1]["metadata"]["name"])

    @staticmethod
    def _revision_of(raw):
        return raw["metadata"]["labels"][L + "template-revision-hash"]

    def _delete_group(self, name):
        """In the foreground: the PodGroup goes at once, and the leader returns last."""
        world, leader = self.world, self.world.find(name)
        for resource in (POD_GROUP, GANG, STATEFUL_SET):
            for key, raw in list(world.stored[resource].items()):
                owners = raw["metadata"].get("ownerReferences", ())
                if any(each["uid"] == leader["metadata"]["uid"] for each in owners):
                    world.remove(resource, key)
        for raw in (leader, *world.named(f"{name}-")):
            world.delete_pod(Key("default", raw["metadata"]["name"]))

    def _reconcile_group(self, group, name):
        world, workers = self.world, self.world.named(f"{name}-")
        if not (leader := world.find(name)):
            if not workers:
                world.put(
                    POD,
                    pod(
                        name, self.template_of(self.leader, group, 0, self.revision), self._leaders
                    ),
                )
            return
        uid, revision = leader["metadata"]["uid"], self._revision_of(leader)
        if workers and uid not in self._begun:
            # They are an earlier leader's, and Kubernetes is about to collect them.
            return
        has_lost_one = uid in self._begun and len(workers) < self.size - 1
        if has_lost_one or any(
            "deletionTimestamp" in each["metadata"] for each in (leader, *workers)
        ):
            self._delete_group(name)
            return
        if self.gang and not world.find(f"{name}-{revision}", POD_GROUP):
            self._make_group(f"{name}-{revision}", reference(POD, leader))
        is_ready = leader.get("status", {}).get("phase") == "Running" and not self.loading
        is_early = (self.leader_ready and not is_ready) or (
            self.exclusive and not promises.node_of(leader)
        )
        if uid not in self._begun and not is_early:
            self._begun.add(uid)
            owner = world.make(STATEFUL_SET, name, reference(POD, leader), replicas=self.size - 1)
            for index in range(1, self.size):
                world.put(
                    POD,
                    pod(
                        f"{name}-{index}",
                        self.template_of(self.worker, group, index, revision),
                        owner,
                    ),
                )

    def _make_group(self, name, owner):
        leader, worker = (
            each["spec"]["containers"][0]["resources"]["limits"].get(objects.CHIP, 0)
            for each in (self.leader, self.worker)
        )
        least = {objects.CHIP: leader + worker * (self.size - 1)}
        spec = {
            "minMember": 1 if self.leader_ready else self.size,
            "minResources": least,
            "queue": self.queue,
        }
        self.world.put(POD_GROUP, pod_group(name, spec, owner))

    def template_of(self, from_template, group, index, revision):
        key = f"{self.name}-{group}"
        own = {"name": self.name, "group-index": group, "worker-index": index, "group-key": key}
        labels = {L + name: str(value) for name, value in own.items()} | {
            L + "template-revision-hash": revision
        }
        marks = {L + "size": str(self.size)} | (
            {GROUP_NAME: f"{key}-{revision}"} if self.gang else {}
        )
        if not self.exclusive:
            return marked(from_template, labels, marks)
        others = [
            {"key": L + "group-key", "operator": "Exists"},
            {"key": L + "group-key", "operator": "NotIn", "values": [key]},
        ]
        apart = {"labelSelector": {"matchExpressions": others}, "topologyKey": self.exclusive}
        together = objects.together_with(objects.pod_term({L + "group-key": key}, self.exclusive))
        return marked(
            from_template,
            labels,
            marks | {EXCLUSIVE: self.exclusive},
            affinity=together | objects.apart_from(apart),
        )


class InstanceSet:
    """The Infer Operator's role `prefill` of InferServiceSet `my-test`."""

    def __init__(self, world, replicas=1, size=2, *, role="prefill", gang=True, **options):
        self.world, self.replicas, self.size, self.role, self.gang = (
            world,
            replicas,
            size,
            role,
            gang,
        )
        self.template = template(**options)
        self._owner = world.make(INSTANCE_SET, f"my-test-0-{role}")
        world.controllers.append(self.reconcile)

    def reconcile(self):
        world = self.world
        for number in range(8):
            name = f"my-test-0-{self.role}-{number}"
            pods = world.named(f"{name}-")
            is_marked = any("huawei.com/pod-status" in p["metadata"]["annotations"] for p in pods)
            is_broken = self.gang and not (len(pods) == self.size and all(map(is_active, pods)))
            if world.find(name, STATEFUL_SET) and (
                number >= self.replicas or is_marked or is_broken
            ):
                world.remove(STATEFUL_SET, Key("default", name))
                for raw in pods:
                    world.delete_pod(Key("default", raw["metadata"]["name"]), 0)
            elif number < self.replicas and not pods:
                self._make(name, number)

    def _make(self, name, number):
        world, keys = (
            self.world,
            {
                "inferservice-name": "my-test-0",
                "instanceset-name": self.role,
                "instanceset-index": str(number),
            },
        )
        if self.gang and not world.find(f"pg-{name}", POD_GROUP):
            least = {objects.CHIP: 8 * self.size}
            world.put(
                POD_GROUP,
                pod_group(
                    f"pg-{name}", {"minMember": self.size, "minResources": least}, self._owner
                ),
            )
        owner = world.make(STATEFUL_SET, name, self._owner, replicas=self.size)
        labels = {f"infer.huawei.com/{key}": value for key, value in keys.items()}
        made = marked(self.template, labels, {GROUP_NAME: f"pg-{name}"} if self.gang else {})
        for ordinal in range(self.size):
            world.put(POD, pod(f"{name}-{ordinal}", made, owner))


class StormService:
    """One RoleSet, with no scheduling strategy. It replaces only the pods that are missing."""

    def __init__(self, world, roles, size, **options):
        self.world, self.roles, self.size, self.revision = world, roles, size, "r1"
        self.template = marked(template(**options), {"storm-service-name": "storm"})
        self._owner = world.make(ROLE_SET, "storm-roleset")
        world.controllers.append(self.reconcile)

    def reconcile(self):
        world = self.world
        for role, replica in (
            (r, n) for r, replicas in self.roles.items() for n in range(replicas)
        ):
            name = f"storm-{role}-{replica}-{self.revision}"
            if old := [
                p
                for p in world.named(f"storm-{role}-{replica}-")
                if not p["metadata"]["name"].startswith(name)
            ]:
                if len(world.places("storm")) == sum(self.roles.values()) * self.size:
                    self._retire(old)
            elif self.size > 1:
                self._fill(name)
            elif not world.find(name):
                world.put(POD, pod(name, self.template, self._owner))

    def _retire(self, pods):
        (owner,) = pods[0]["metadata"]["ownerReferences"]
        if owner["kind"] == POD_SET.kind:
            self.world.remove(POD_SET, Key("default", owner["name"]))
        for raw in pods:
            self.world.delete_pod(Key("default", raw["metadata"]["name"]))

    def _fill(self, name):
        world, found = self.world, self.world.find(name, POD_SET)
        owner = reference(POD_SET, found) if found else world.make(POD_SET, name, self._owner)
        (main,) = self.template["spec"]["containers"]
        containers = [main | {"env": [{"name": "POD_GROUP_SIZE", "value": str(self.size)}]}]
        for index in range(self.size):
            # Long names are shortened, so their order says nothing.
            if not world.find(pod_name := f"{name}-{'zyxw'[index]}"):
                label = {"stormservice.orchestration.aibrix.ai/pod-group-index": str(index)}
                world.put(
                    POD, pod(pod_name, marked(self.template, label, containers=containers), owner)
                )
