"""A cluster in simulated time, for testing decisions: no I/O, no clock, no sleeps.

It says nothing about whether a write is one that Kubernetes accepts. tests/e2e does.
"""

import copy
import json
from collections import defaultdict
from contextlib import suppress
from itertools import count

from piton.api import resources
from piton.api.base import Key, format_time, key_of, merged, parse_time
from piton.api.resources import ASCEND_JOB, CONFIG_MAP, EVENT, GANG, NODE, POD, SERVICE
from piton.api.settings import Settings
from piton.cluster.actions import (
    Bind,
    Create,
    Delete,
    KeepEvidence,
    Patch,
    Refusal,
    Replace,
    WriteTable,
)
from piton.cluster.cache.cache_writer import CacheWriter
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.cache.slimming import slim
from piton.progress.monitor import ProgressMonitor
from piton.reconcile.cycle import Scheduler
from piton.reconcile.job import reconcile_job
from piton.reconcile.node import reconcile_node
from piton.reconcile.node_checks import reconcile_checks
from piton.reconcile.queue import reconcile_queues
from tests.simulation import trace
from tests.simulation.logs import Logs, keep_evidence
from tests.support import atlas, objects, promises

START = 1_800_000_000.0
_CHECKED = {"Pod", "Node", "ConfigMap", "Gang", "AscendJob"}
_CHECKS = Key("chore", "checks")


class Cluster:
    """The stored objects. They are replaced and never mutated, so history can share them."""

    def __init__(self, reaction_seconds=0.0):
        self.now = START
        self.stored = defaultdict(dict)
        self.checker = promises.Checker(reaction_seconds)
        self.version = 0
        self.killed_at = {}
        """By pod UID, its first deadline. A kubelet heeds no other."""
        self._uids = count(1)

    def publish(self, resource, raw, *, deleted):
        if resource.kind in _CHECKED:
            self.checker.see(promises.Change(resource.kind, deleted, raw, self.now))

    def put(self, resource, raw):
        old = self.stored[resource].get(key_of(raw), {}).get("metadata", {})
        self.version += 1
        stamps = {
            "uid": old.get("uid") or f"uid-{next(self._uids)}",
            "creationTimestamp": old.get("creationTimestamp") or format_time(self.now),
            "resourceVersion": str(self.version),
        }
        if resource == CONFIG_MAP:
            stamps["managedFields"] = [{"time": format_time(self.now), "fieldsV1": {"f:data": {}}}]
        raw = self.stored[resource][key_of(raw)] = raw | {"metadata": raw["metadata"] | stamps}
        self.publish(resource, raw, deleted=False)
        return raw

    def patch(self, resource, key, patch):
        return self.put(resource, merged(self.stored[resource][key], patch))

    def remove(self, resource, key):
        self.version += 1
        raw = self.stored[resource].pop(key)
        raw = merged(raw, {"metadata": {"resourceVersion": str(self.version)}})
        self.publish(resource, raw, deleted=True)

    def delete_pod(self, key, grace=None):
        pod = self.stored[POD][key]
        meta = pod["metadata"]
        grace = pod["spec"].get("terminationGracePeriodSeconds", 30) if grace is None else grace
        if meta.get("finalizers") and not grace:
            marks = {
                "deletionTimestamp": meta["deletionTimestamp"],
                "deletionGracePeriodSeconds": 0,
            }
            return self.patch(POD, key, {"metadata": marks})
        if not grace or not promises.is_live(pod):
            return self.remove(POD, key)
        before = meta.get("deletionGracePeriodSeconds")
        if before is None or grace < before:
            asked_at = (
                self.now if before is None else parse_time(meta["deletionTimestamp"]) - before
            )
            self.killed_at.setdefault(meta["uid"], int(asked_at + grace))
            deadline = format_time(max(asked_at + grace, self.now))
            marks = {"deletionTimestamp": deadline, "deletionGracePeriodSeconds": grace}
            self.patch(POD, key, {"metadata": marks})
        return None

    def with_condition(self, key, kind, reason=""):
        """A patch that makes this condition of the pod true."""
        old = self.stored[POD][key].get("status", {}).get("conditions", [])
        new = {"type": kind, "status": "True", "reason": reason}
        new["lastTransitionTime"] = format_time(self.now)
        return {"status": {"conditions": [*(each for each in old if each["type"] != kind), new]}}

    def collect_garbage(self):
        alive = {
            raw["metadata"]["uid"] for stored in self.stored.values() for raw in stored.values()
        }
        for resource, stored in list(self.stored.items()):
            for key, raw in list(stored.items()):
                if any(o["uid"] not in alive for o in raw["metadata"].get("ownerReferences", ())):
                    self.delete_pod(key) if resource == POD else self.remove(resource, key)

    def perform(self, action):
        """Return whether the API server would have accepted the action."""
        resource, key = action.resource, action.key
        stored = self.stored[resource].get(key)
        if isinstance(action, Create):
            if not stored:
                address = {"spec": {"clusterIP": "10.96.0.7"}} if resource == SERVICE else {}
                self.put(resource, merged(json.loads(json.dumps(action.body)), address))
            return not stored or resource == EVENT
        if isinstance(action, Replace | Patch):
            return stored is not None and self._update(action, stored)
        if not stored or stored["metadata"]["uid"] != action.uid:
            return isinstance(action, Delete)
        if isinstance(action, Bind):
            if stored["spec"].get("nodeName") or "deletionTimestamp" in stored["metadata"]:
                return False
            if action.version not in (None, int(stored["metadata"]["resourceVersion"])):
                return False
            marks = {"annotations": dict(action.annotations)}
            bound = {"spec": {"nodeName": action.node}, "metadata": marks}
            self.patch(POD, key, bound | self.with_condition(key, "PodScheduled"))
        elif resource == POD:
            self.delete_pod(key, action.grace_seconds)
        else:
            self.remove(resource, key)
        return True

    def _update(self, action, stored):
        seen, actual = action.body["metadata"], stored["metadata"]
        if any(seen.get(key, actual[key]) != actual[key] for key in ("resourceVersion", "uid")):
            return False
        if isinstance(action, Patch) and action.strategic:
            known = {each["type"]: each for each in stored.get("status", {}).get("conditions", [])}
            for each in action.body["status"]["conditions"]:
                known[each["type"]] = known.get(each["type"], {}) | each
            self.patch(POD, action.key, {"status": {"conditions": list(known.values())}})
        elif isinstance(action, Patch):
            self.patch(action.resource, action.key, action.body)
        else:
            owners = {"metadata": {k: v for k, v in seen.items() if k == "ownerReferences"}}
            self.put(action.resource, merged(stored, owners) | {"status": action.body["status"]})
        return True


class World(Cluster):
    """The cluster, its kubelets, and an operator that hears of everything at once."""

    def __init__(self, nodes=0, kind="module-910b-8", *, reaction_seconds=0.0, **settings):
        super().__init__(reaction_seconds)
        self.settings = Settings(**settings)
        self._start_operator()
        self.logs = Logs(self)
        self.writes = []
        self.files = {}
        self._constants = {}
        self.dead = set()
        self.renewing = set()
        """Nodes whose kubelet renews its Lease, whatever the Node says."""
        self.slow_to_stop = set()
        """Names of pods that take their whole grace period."""
        self.hung = set()
        self.kubelet_events = []
        self.refused = set()
        """Names of objects that the API server refuses to create."""
        self.plugins_paused = False
        self._addresses = count(1)
        for number in range(nodes):
            self.add_node(f"n{number}", kind)

    def publish(self, resource, raw, *, deleted):
        super().publish(resource, raw, deleted=deleted)
        self.deliver(resource, raw, deleted=deleted)

    def deliver(self, resource, raw, *, deleted):
        if deleted:
            self.cache_writer.forget(resource, key_of(raw), raw["metadata"]["uid"], self.now)
        else:
            self._observe(resource, raw)

    def _observe(self, resource, raw):
        """As the reflector does."""
        slim(resource, seen := raw | {"metadata": dict(raw["metadata"])})
        self.cache_writer.observe(resource, seen, self.now)

    def restart_operator(self):
        self._start_operator()
        self.relist()

    def _start_operator(self):
        self.cache = ClusterCache(self.settings)
        self.cache_writer = CacheWriter(self.cache)
        self.cache.epochs.begin(self.now)
        self._scheduler = Scheduler(self.cache, self.planned)
        self._monitor = ProgressMonitor(
            self.cache, lambda: self.now, self.cache_writer.observe_progress
        )
        self._due, self._alarms, self._in_flight = defaultdict(set), {}, {}

    def load(self, stored, now):
        """Take over objects as another operator left them, with their UIDs and versions."""
        for resource, raw in stored:
            self.stored[resource][key_of(raw)] = raw
            super().publish(resource, raw, deleted=False)
            self.version = max(self.version, int(raw["metadata"]["resourceVersion"]))
        # The checker has seen an end state, not the steps that led to it.
        self.checker.broken.clear()
        self._uids, self.now = count(self.version + 1), now
        self.restart_operator()

    def relist(self):
        for resource in resources.WATCHED:
            listed = self.stored[resource].values()
            for raw in listed:
                self._observe(resource, raw)
            uids = {raw["metadata"]["uid"] for raw in listed}
            self.cache_writer.sweep(resource, uids, self.version, self.now)
        self.cache_writer.expire_tombstones()
        self.review_all()

    # What users and hardware do

    def add_node(self, name, kind="module-910b-8", *, super_pod=None, **options):
        number = len(self.stored[NODE]) + 1
        node = objects.node(name, kind, number=number, **options)
        if super_pod is not None:
            node["metadata"]["annotations"]["superPodID"] = str(super_pod)
        self.put(NODE, node)
        if chips := options.get("chips", 8):
            family = options.get("family", "Ascend910")
            self._constants[name] = {"free": range(chips), "family": family, "super_pod": super_pod}
            self.report(name)

    def add_atlas(self, name, form="950", *, ids=range(8, 16), super_pod=-1, rack=None, **options):
        """An Ascend 950 node. Its physical ids are not its logic ids, so that a mix-up shows."""
        at = {"super_pod": super_pod, "rack": rack}
        number = len(self.stored[NODE]) + 1
        self.put(NODE, atlas.node(name, form, ids, number=number, **at, **options))
        self._constants[name] = {"free": ids, "family": "npu", **at}
        self.report(name)

    def add_racks(self, *super_pods):
        """Each super pod lists the nodes of each of its racks. A node is named like s1r0n2."""
        for number, racks in enumerate(super_pods, start=1):
            for rack, nodes in enumerate(racks):
                for at in range(nodes):
                    ids = range(at * 8, at * 8 + 8)
                    self.add_atlas(f"s{number}r{rack}n{at}", ids=ids, super_pod=number, rack=rack)
        return self

    def report(self, node, **lists):
        self.put(CONFIG_MAP, objects.device_report(node, **self._constants.get(node, {}) | lists))

    def break_chip(self, node, chip):
        fault = objects.chip_fault(
            chip, family=self._constants.get(node, {}).get("family", "Ascend910")
        )
        self.report(node, unhealthy=[chip], faults=[fault])

    def slow_chip(self, node, chip=0):
        self.report(node, faults=[objects.chip_fault(chip, "SubHealthFault", "80CD8008")])

    def relay(self, shard=0, **lists_by_node):
        """ClusterD writes. With no node named, it says that all are healthy."""
        nodes = lists_by_node or {key.name: {} for key in self.stored[NODE]}
        entries = {
            f"mindx-dl-deviceinfo-{node}": {"DeviceList": objects.device_lists(**lists)}
            for node, lists in nodes.items()
        }
        self.put(CONFIG_MAP, objects.clusterd_shard(f"device-{shard}", entries))

    def annotate(self, pod, **annotations):
        self.patch(POD, Key("default", pod), {"metadata": {"annotations": annotations}})
        return self.settle()

    def set_ready(self, node, ready, unready_as="Unknown"):
        (self.dead.discard if ready else self.dead.add)(node)
        conditions = [
            {
                "type": "Ready",
                "status": "True" if ready else unready_as,
                "lastTransitionTime": format_time(self.now),
            }
        ]
        self.patch(NODE, Key("", node), {"status": {"conditions": conditions}})

    def submit(self, *args, **options):
        raw = args[0] if args and isinstance(args[0], dict) else objects.job(*args, **options)
        self.put(ASCEND_JOB, copy.deepcopy(raw))
        return self.settle()

    def edit(self, patch, name="train"):
        self.patch(ASCEND_JOB, Key("default", name), patch)
        return self.settle()

    def end_pod(self, name, exit_code=0, exit_reason="", namespace="default", life=None, **status):
        ending = {"exitCode": exit_code, "reason": exit_reason}
        if life is not None:
            ending |= {
                "startedAt": format_time(self.now - life),
                "finishedAt": format_time(self.now),
            }
        main = {"name": "ascend", "state": {"terminated": ending}}
        status |= {"phase": "Failed" if exit_code else "Succeeded", "containerStatuses": [main]}
        self.patch(POD, Key(namespace, name), {"status": status})

    def write_status(self, name, status):
        self.patch(POD, Key("default", name), {"status": status})

    def evict_pod(self, name, exit_code=0):
        """For the node's pressure. With exit code 0, a kubelet drops the reason."""
        key = Key("default", name)
        said = {"reason": "Evicted", "message": "The node was low on resource: memory. "}
        disrupted = self.with_condition(key, "DisruptionTarget", "TerminationByKubelet")["status"]
        self.end_pod(name, exit_code, **disrupted, **(said if exit_code else {}))

    def evict_for_storage(self, name, exit_code=0):
        said = {"reason": "Evicted", "message": 'Usage of EmptyDir volume "x" exceeds the limit.'}
        self.checker.stopped.add(self.tell_of_pod(name, said))
        self.end_pod(name, exit_code, **(said if exit_code else {}))

    def tell_of_pod(self, name, said, container=""):
        uid = self.stored[POD][Key("default", name)]["metadata"]["uid"]
        part = {"fieldPath": f"spec.containers{{{container}}}"} if container else {}
        subject = {"involvedObject": {"name": name, "uid": uid} | part}
        self.kubelet_events.append({"metadata": {"namespace": "default"}} | subject | said)
        return uid

    def reject_pod(self, name, reason="TopologyAffinityError"):
        said = {"reason": reason, "message": "Pod was rejected: it does not suit the node"}
        self.write_status(name, said | {"phase": "Failed", "containerStatuses": None})

    def end_beside_sidecar(self, name, exit_code):
        main = {"name": "ascend", "state": {"terminated": {"exitCode": exit_code}}}
        sidecar = {"name": "proxy", "state": {"running": {}}}
        self.write_status(name, {"phase": "Running", "containerStatuses": [main, sidecar]})

    def stall_pod(self, name, reason="ImagePullBackOff", message=""):
        main = {"name": "ascend", "state": {"waiting": {"reason": reason, "message": message}}}
        self.write_status(name, {"phase": "Pending", "containerStatuses": [main]})

    def restart_container(self, name, exit_code=1, exit_reason="Error"):
        status = self.stored[POD][Key("default", name)].get("status", {})
        main, *sidecars = status.get("containerStatuses", [{"name": "ascend"}])
        last = {"exitCode": exit_code, "reason": exit_reason, "finishedAt": format_time(self.now)}
        main = main | {
            "state": {"running": {}},
            "restartCount": main.get("restartCount", 0) + 1,
            "lastState": {"terminated": last},
        }
        self.write_status(name, {"containerStatuses": [main, *sidecars]})

    def run_kubelets(self):
        for key, pod in list(self.stored[POD].items()):
            node, meta = pod["spec"].get("nodeName"), pod["metadata"]
            if not node or node in self.dead or key.name in self.hung:
                continue
            if "deletionTimestamp" in meta:
                overdue = self.killed_at.get(meta["uid"], 0) <= self.now
                if overdue or key.name not in self.slow_to_stop:
                    self.remove(POD, key)
            elif pod["spec"].get("activeDeadlineSeconds") == 1 and promises.is_live(pod):
                grace = pod["spec"].get("terminationGracePeriodSeconds", 30)
                overdue = self.killed_at.setdefault(meta["uid"], self.now + grace) <= self.now
                if overdue or key.name not in self.slow_to_stop:
                    self.end_pod(key.name, 143, namespace=key.namespace, reason="DeadlineExceeded")
            elif "phase" not in pod.get("status", {}) and not self.plugins_paused:
                self._start(key, pod)

    def _start(self, key, pod):
        number = next(self._addresses)
        patch = {"status": {"phase": "Running", "podIP": f"172.16.{number // 256}.{number % 256}"}}
        main = {"name": pod["spec"]["containers"][0]["name"], "state": self.logs.started(pod)}
        patch["status"]["containerStatuses"] = [main]
        marks = pod["metadata"].get("annotations", {})
        node_size = len(self._constants.get(promises.node_of(pod), {}).get("free", ()))
        is_whole_node = len(objects.chips_of(pod)) == node_size and not promises.share_of(pod)
        if "predicate-time" in marks and not is_whole_node:
            patch["metadata"] = {"annotations": {"predicate-time": promises.CONSUMED}}
        self.patch(POD, key, patch)

    # What the operator does

    def decide(self):
        """One pass of every controller, over the keys that a change or an alarm has woken."""
        self._wake()
        self.carry_out(reconcile_queues(self.cache, self.now))
        for node in self._take("node"):
            self._run("node", node, reconcile_node(self.cache, node.name, self.now))
        for key in self._take("checks"):
            self._run("checks", key, reconcile_checks(self.cache, self.now))
        for key in () if self.job_controller_lags() else self._take("job"):
            self._run("job", key, reconcile_job(self.cache, key, self.now))
        self._wake()
        self._run_cycle()
        self.land([key for key in self._in_flight if not self.plan_is_slow()])
        self._wake()

    def _run(self, controller, key, plan):
        self._set_alarm(controller, key, plan)
        self._finish(controller, key, plan)

    def look(self):
        """As the log poller does. Reads take no time."""
        self._wake()
        while found := self._monitor.next_look():
            with suppress(StopIteration):
                reads = next(look := found[1])
                while True:
                    reads = look.send([self.logs.read(each) for each in reads])

    def _run_cycle(self):
        """As the gang controller does: no key is decided while its last plan is in flight."""
        due, urgent, begun = self._due["gang"], self._due["urgent"], []
        due |= self._scheduler.wakeups.unparked(self.now)
        for key, decide in self._scheduler.cycle(
            due - self._in_flight.keys(),
            self.now,
            rebalancing=self.cache.epochs.take_rebalance(),
            held_up=due & self._in_flight.keys(),
            urgent=frozenset(urgent),
            queue_must_wait=lambda: any(plan.is_urgent for plan in begun),
        ):
            due.remove(key)
            urgent.discard(key)
            self._set_alarm("gang", key, plan := decide())
            if plan.stages:
                begun.append(plan)
                self._in_flight[key] = plan
                self._scheduler.started(key, plan, self.now)
            else:
                self._forget_refusal(key)

    def land(self, keys=None):
        """Carry out gang plans that are in flight."""
        for key in list(self._in_flight) if keys is None else keys:
            self._finish("gang", key, self._in_flight.pop(key))
            self._due["gang"] |= self._scheduler.finished(key)

    def planned(self, gang, plan):
        """A storm checks each plan."""

    def plan_is_slow(self):
        """Here every plan lands before the next cycle, and a storm decides by chance."""
        return False

    def job_controller_lags(self):
        """The controllers race. Here the job controller wins, and a storm decides by chance."""
        return False

    def review_all(self):
        for controller, store in {"node": self.cache.nodes, "job": self.cache.jobs}.items():
            self._due[controller].update(record.meta.key for record in store)
        self._due["gang"] |= self._scheduler.wakeups.to_review()
        self._due["checks"].add(_CHECKS)

    @property
    def wake_at(self):
        return min(self._alarms.values(), default=None)

    def _wake(self):
        self.cache_writer.tick(self.now)
        changes = self.cache_writer.take_changes()
        self._due["node"].update(Key("", node) for node in changes.nodes)
        self._monitor.notice(changes.gangs)
        if changes.checks:
            self._due["checks"].add(_CHECKS)
        self._due["job"] |= changes.jobs
        self._due["gang"] |= (woken := self._scheduler.wakeups.woken_by(changes, self.now))
        self._due["urgent"] |= self._scheduler.wakeups.urgent(woken, changes)
        for controller, key in [alarm for alarm, at in self._alarms.items() if at <= self.now]:
            del self._alarms[controller, key]
            self._due[controller].add(key)

    def _take(self, controller):
        return sorted(self._due.pop(controller, ()))

    def _set_alarm(self, controller, key, plan):
        self._alarms.pop((controller, key), None)
        if plan.wake_at:
            assert plan.wake_at > self.now, "an alarm in the past would spin"
            self._alarms[controller, key] = plan.wake_at

    def _finish(self, controller, key, plan):
        if self.carry_out(plan):
            self._forget_refusal(key)
        else:
            self._due[controller].add(key)

    def _forget_refusal(self, key):
        if self.cache.refusals.pop(key, None):
            self.review_all()

    def carry_out(self, plan):
        trace.record(self.now, plan)
        if alive := plan.lost_nodes & self.renewing:
            for node in alive:
                lease = {"spec": {"renewTime": format_time(self.now)}}
                self.cache_writer.observe_lease(node, lease, self.now)
            self.version += 1
            return False
        for event in self.kubelet_events if plan.unconfirmed_successes else ():
            self.cache_writer.observe_event(event, self.now)
        if any(
            each.pod_uid not in self.cache.pods.successes for each in plan.unconfirmed_successes
        ):
            self.version += 1
            return False
        # Within a stage, one failure does not stop the other writes.
        return all(sum(map(self.send, stage)) == len(stage) for stage in plan.stages)

    def send(self, action):
        if isinstance(action, Create) and action.key.name in self.refused:
            job = Key(action.key.namespace, action.body["metadata"]["labels"]["job-name"])
            if job not in self.cache.refusals:
                self.cache.refusals[job] = Refusal("create", "Pod", action.key.name, 403, "quota")
                self.review_all()
            return False
        if action.resource == resources.LEASE:
            node = action.key.name
            renewed = START if node in self.dead else self.now // 10 * 10
            lease = {"spec": {"renewTime": format_time(renewed)}}
            self.cache_writer.observe_heartbeat(node, lease, self.now)
            self.version += 1
            return True
        self.writes.append(action)
        if isinstance(action, KeepEvidence):
            keep_evidence(self, action)
            return True
        if isinstance(action, WriteTable):
            self.files[action.key.name] = action.text
            self.cache_writer.wrote(action)
            return True
        if isinstance(action, Delete) and action.unconfirmed:
            self.cache.pods.abandon(action.uid)
            self._check_abandoned(action)
        return self.perform(action)

    def _check_abandoned(self, delete):
        pod = self.stored[POD].get(delete.key)
        if pod and pod["metadata"]["uid"] == delete.uid and promises.is_live(pod):
            may_run = self.now < self.killed_at.get(delete.uid, 0)
            if may_run and promises.node_of(pod) not in self.checker.ever_faulty:
                self.checker.report(1, f"{delete.key} was given up while its process could run")

    def settle(self):
        for _ in range(100):
            before = self.version, len(self.writes)
            self.decide()
            self.run_kubelets()
            if (self.version, len(self.writes)) == before:
                self.review_all()
                self.decide()
                assert not self.writes[before[1] :], f"nobody was woken for {self.writes[-1]}"
                assert not self.checker.broken, self.checker.broken
                return self
        raise AssertionError(f"promise 9: the operator keeps writing: {self.writes[-3:]}")

    def wait(self, seconds, step=1):
        """Let time pass. The operator looks again only when it asked to, or something changes."""
        self.settle().look()
        end = self.now + seconds
        while self.now < end:
            looks_at = max(self._monitor.due_at, self.now + 0.2)
            self.now = min(self.now + step, end, self.wake_at or end, looks_at)
            self.run_kubelets()
            self.look()
            self._wake()
            if any(self._due.values()) or self._scheduler.wakeups.may_unpark:
                self.settle()
        return self

    # What a test looks at

    def job(self, name="train"):
        jobs = self.stored[ASCEND_JOB]
        elsewhere = (job for key, job in jobs.items() if key.name == name)
        return jobs.get(Key("default", name)) or next(elsewhere, None)

    def state(self, name="train"):
        return objects.state_of(self.job(name))

    def condition(self, kind, name="train"):
        return objects.condition(self.job(name), kind)

    def gang(self, name="train"):
        meta = self.job(name)["metadata"]
        return self.stored[GANG][Key(meta["namespace"], f"{name}-{meta['uid']}")]["status"]

    def pods(self, name="train"):
        """By the part of their name after the job's, like `worker-0`."""
        return {
            key.name.removeprefix(f"{name}-"): pod
            for key, pod in sorted(self.stored[POD].items())
            if pod["metadata"].get("labels", {}).get("job-name") == name
        }

    def seats(self, name="train"):
        bound = ((short, pod) for short, pod in self.pods(name).items() if promises.node_of(pod))
        return {short: (promises.node_of(pod), objects.chips_of(pod)) for short, pod in bound}

    def nodes(self, name="train"):
        return [node for node, _ in self.seats(name).values()]

    def table(self, name="train", namespace="default"):
        return promises.table_in(self.stored[CONFIG_MAP][Key(namespace, f"rings-config-{name}")])

    def uids(self, name="train"):
        return {short: pod["metadata"]["uid"] for short, pod in self.pods(name).items()}

    def remedies(self, name="train"):
        return [(each["cause"], each["action"]) for each in self.gang(name)["incidents"]]

    def graces(self):
        """Each delete of a pod so far, with the time that it gave."""
        deletes = (
            each for each in self.writes if isinstance(each, Delete) and each.resource == POD
        )
        return [(each.key.name.removeprefix("train-"), each.grace_seconds) for each in deletes]

    def events(self):
        return [(raw["type"], raw["reason"]) for raw in self.stored[EVENT].values()]

    def marks(self, key, name="train"):
        """One annotation of each pod, by rank."""
        every = (pod["metadata"]["annotations"] for pod in self.pods(name).values())
        return [
            each.get(key) for each in sorted(every, key=lambda each: int(each["hccl/rankIndex"]))
        ]

    def add_foreign_pod(self, name, node, chips=(), *, labels=None, namespace="default", **options):
        """A running pod of some other scheduler."""
        template = objects.role(1, len(chips), **options)["template"]
        marks = (
            {"huawei.com/AscendReal": objects.chip_names(chips, options.get("family", "Ascend910"))}
            if chips
            else {}
        )
        meta = {"name": name, "namespace": namespace, "labels": labels or {}, "annotations": marks}
        spec = template["spec"] | {"nodeName": node}
        self.put(POD, {"metadata": meta, "spec": spec, "status": {"phase": "Running"}})
