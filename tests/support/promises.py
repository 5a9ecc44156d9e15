"""Piton's promises, checked against a history of everything that the API server stored.

It reads raw objects and shares no code with the operator, so the two can disagree.
"""

import json
import re
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from tests.support.atlas import CORES, MEMORY, NPU, SHARE_POLICY
from tests.support.objects import attempt_of, chips_of, condition, env_of, state_of

CONSUMED = str(2**64 - 1)
GROUP_NAME, RANK = "scheduling.k8s.io/group-name", "hccl/rankIndex"
HUNG_SECONDS = 59
HARDWARE_CAUSES = ("CardUnhealthy", "NodeUnhealthy")
SOFTWARE_CAUSES = ("PodFailed", "Hung")
KUBELET_CONDITIONS = ("Ready", "MemoryPressure", "DiskPressure", "PIDPressure")
DEVICE_INFO, NODE_INFO = "mindx-dl-deviceinfo-", "mindx-dl-nodeinfo-"


class Change(NamedTuple):
    kind: str
    deleted: bool
    raw: dict
    seen_at: float


def broken_promises(history, *, reaction_seconds=2.0, finished=True):
    """`reaction_seconds` is how long the operator may take to hear of a change."""
    checker = Checker(reaction_seconds)
    for change in sorted(history, key=lambda c: int(c.raw["metadata"]["resourceVersion"])):
        checker.see(change)
    if finished:
        checker.check_the_end()
    return checker.broken


def owner(raw):
    references = raw["metadata"].get("ownerReferences", [])
    return next((each["uid"] for each in references if each["kind"] == "AscendJob"), None)


def node_of(pod):
    return pod["spec"].get("nodeName")


def is_live(pod):
    return node_of(pod) and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")


def has_exited_with_0(pod):
    status = pod.get("status", {})
    main = (each for each in status.get("containerStatuses", []) if each["name"] == "ascend")
    exits = [each["state"].get("terminated", {}).get("exitCode") for each in main]
    return exits == [0] or status.get("phase") == "Succeeded"


def was_told_to_stop(pod):
    status = pod.get("status", {})
    holding = {each["type"] for each in status.get("conditions", []) if each["status"] == "True"}
    deleted = "deletionTimestamp" in pod["metadata"]
    return deleted or "DisruptionTarget" in holding or bool(status.get("reason"))


def annotation(raw, key):
    return raw["metadata"].get("annotations", {}).get(key)


def devices_of(pod):
    keys = (f"ascend.kubectl.kubernetes.io/ascend-{name}-configuration" for name in ("910", "npu"))
    text = next(filter(None, (annotation(pod, key) for key in keys)), "{}")
    described = tuple(int(each["device_id"]) for each in json.loads(text).get("devices", ()))
    return described or chips_of(pod)


def chips_in(names):
    return {int(name.rpartition("-")[2]) for name in names.split(",") if name}


def listed_as(suffix, lists):
    return chips_in(",".join(names for key, names in lists.items() if key.endswith(suffix)))


def world_size(pod):
    return env_of(pod).get("WORLD_SIZE")


def is_spare(pod):
    return annotation(pod, "podType") == "backup"


def is_ready(node):
    conditions = node.get("status", {}).get("conditions", [])
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def has_problem_condition(node):
    conditions = node.get("status", {}).get("conditions", [])
    return any(c["status"] == "True" and c["type"] not in KUBELET_CONDITIONS for c in conditions)


def check_result(node):
    with suppress(ValueError):
        return json.loads(annotation(node, "piton.sh/check-result") or "{}")
    return {}


def table_in(config_map):
    with suppress(ValueError, KeyError):
        return json.loads(config_map["data"]["hccl.json"])
    return {}


def lists_members(table):
    return table.get("server_list") or table.get("rank_list")


def share_of(pod):
    """Its cores, memory and policy, as the device plugin reads them."""
    if cores := annotation(pod, CORES):
        return int(cores), int(annotation(pod, MEMORY)), annotation(pod, SHARE_POLICY)
    return None


def ids_asked_for(pod):
    """How many device ids the kubelet asks the plugin for."""
    return share[0] if (share := share_of(pod)) else len(chips_of(pod))


class Checker:
    def __init__(self, reaction_seconds):
        self.broken = []
        self.reaction_seconds = reaction_seconds
        self.now = 0.0
        self.objects = defaultdict(dict)
        self.pods_on = defaultdict(dict)
        self.pods_of = defaultdict(dict)
        self.left = defaultdict(dict)
        self.ever_bound = defaultdict(set)
        self.unfit_since = defaultdict(dict)
        self.leaving_since = {}
        self.ever_faulty = set()
        self.mourned = set()
        self.stopped, self.ended_well = set(), set()
        self.asked_to_yield = set()

    def report(self, promise, text):
        self.broken.append(f"promise {promise}: {text}")

    def see(self, change):
        self.now = max(self.now, change.seen_at)
        meta, known = change.raw["metadata"], self.objects[change.kind]
        key = (meta.get("namespace", ""), meta["name"])
        old = known.pop(key, None)
        if old and old["metadata"]["uid"] != meta["uid"]:
            old = None
        if not change.deleted:
            known[key] = change.raw
        getattr(self, f"see_{change.kind.lower()}")(old, change.raw, change.deleted)

    def see_node(self, _, node, deleted):
        name = node["metadata"]["name"]
        isolated = annotation(node, "NodeHealthyStatus") == "UnHealthy"
        self.note_unfit(
            name, "node", {None} if deleted or isolated or not is_ready(node) else set()
        )
        is_out = check_result(node).get("verdict") == "Failed"
        self.note_unfit(name, "check", {None} if is_out else set(), is_fault=False)
        if has_problem_condition(node):
            self.ever_faulty.add(name)

    def see_configmap(self, old, config_map, deleted):
        namespace, name = config_map["metadata"]["namespace"], config_map["metadata"]["name"]
        data = {} if deleted else config_map.get("data", {})
        if namespace == "kube-system" and name.startswith(DEVICE_INFO):
            self.see_device_report(name.removeprefix(DEVICE_INFO), data)
        elif namespace == "mindx-dl" and name.startswith(NODE_INFO):
            unhealthy = '"UnHealthy"' in data.get("NodeInfo", "")
            self.note_unfit(name.removeprefix(NODE_INFO), "noded", {None} if unhealthy else set())
        elif namespace == "mindx-dl" and name.startswith("cluster-info-device-"):
            for key, entry in json.loads(data.get(name) or "{}").items():
                if re.search('-Unhealthy": "(Ascend|npu)', json.dumps(entry)):
                    self.ever_faulty.add(key.removeprefix(DEVICE_INFO))
        elif name.startswith("rings-config-") and lists_members(table_in({"data": data})):
            changed = not old or old.get("data") != data
            if changed and "attempt" in data:
                self.check_table(old, config_map)

    def see_device_report(self, node, data):
        try:
            lists = json.loads(data["DeviceInfoCfg"])["DeviceInfo"]["DeviceList"]
            isolated = chips_in(data.get("ManuallySeparateNPU", ""))
            # A chip that is isolated for its port's sake still serves a job of one pod.
            ports = isolated & listed_as("-NetworkUnhealthy", lists)
            unfit = (
                listed_as("-Unhealthy", lists) | listed_as("-Recovering", lists) | isolated - ports
            )
        except (ValueError, KeyError, TypeError, AttributeError):
            self.note_unfit(node, "plugin", {None}, is_fault=False)
        else:
            if ports:
                self.ever_faulty.add(node)
            broken_switch = '"UnHealthy"' in data.get("SwitchInfoCfg", "")
            self.note_unfit(node, "plugin", unfit | ({None} if broken_switch else set()))

    def note_unfit(self, node, source, chips, *, is_fault=True):
        """None stands for the whole node."""
        before = self.unfit_since[node].get(source, {})
        self.unfit_since[node][source] = {chip: before.get(chip, self.now) for chip in chips}
        if chips and is_fault:
            self.ever_faulty.add(node)

    def see_pod(self, old, pod, deleted):
        uid, job, node = pod["metadata"]["uid"], owner(pod), node_of(pod)
        self.pods_on[node].pop(uid, None)
        self.pods_of[job].pop(uid, None)
        if job and node and (deleted or "deletionTimestamp" in pod["metadata"]):
            self.left[job].setdefault(uid, (self.now, pod))
        if "deletionTimestamp" in pod["metadata"]:
            self.leaving_since.setdefault(uid, self.now)
        if was_told_to_stop(pod):
            self.stopped.add(uid)
        if has_exited_with_0(pod) and uid not in self.stopped:
            self.ended_well.add(uid)
        containers = pod.get("status", {}).get("containerStatuses", [])
        endings = (each.get(key, {}) for each in containers for key in ("state", "lastState"))
        if any(state.get("terminated", {}).get("reason") == "Unknown" for state in endings):
            self.ever_faulty.add(node)  # It rebooted.
        if deleted:
            return
        if old and job and annotation(old, "hccl/rankIndex") != annotation(pod, "hccl/rankIndex"):
            self.report(4, f"pod {pod['metadata']['name']} changed its rank")
        if is_live(pod) and not (old and node_of(old)):
            self.check_chips(pod)
            if job:
                self.check_bind(pod, job)
            elif annotation(pod, "piton.sh/attempt"):
                self.check_guest_bind(pod)
        self.pods_on[node][uid] = self.pods_of[job][uid] = pod

    def check_chips(self, pod):
        name, node, chips = pod["metadata"]["name"], node_of(pod), set(chips_of(pod))
        for other in filter(is_live, self.pods_on[node].values()):
            other_name = other["metadata"]["name"]
            shared = chips.intersection(chips_of(other))
            if shared and not (share_of(pod) and share_of(other)):
                self.report(1, f"{name} and {other_name} both hold {sorted(shared)} on {node}")
            unconsumed = annotation(other, "predicate-time") not in (None, CONSUMED)
            if chips and ids_asked_for(pod) == ids_asked_for(other) and unconsumed:
                self.report(1, f"{name} and {other_name} could be given each other's chips")
        if chips and (raw_node := self.objects["Node"].get(("", node))):
            self.check_shares(pod, raw_node)
            self.check_logic_ids(pod, raw_node)

    def check_shares(self, pod, node):
        name, where = pod["metadata"]["name"], f"{chips_of(pod)} on {node_of(pod)}"
        labels = node["metadata"].get("labels", {})
        is_shared = labels.get("huawei.com/scheduler.chip1softsharedev.enable") == "true"
        if is_shared != bool(share_of(pod)):
            self.report(1, f"{name} and node {node_of(pod)} disagree about sharing")
        elif is_shared:
            live = filter(is_live, self.pods_on[node_of(pod)].values())
            sharers = (p for p in (pod, *live) if chips_of(p) == chips_of(pod) and share_of(p))
            cores, memory, policies = zip(*map(share_of, sharers), strict=True)
            mebibytes = int(labels["mind-cluster/npu-chip-memory"].removesuffix("G")) * 1024
            if sum(cores) > 100 or sum(memory) > mebibytes or len(set(policies)) > 1:
                self.report(1, f"{name} overbooks chip {where}: {cores}, {memory}, {policies}")

    def check_logic_ids(self, pod, node):
        """A container gets the chips of its logic ids, whatever the books say."""
        if (mounted := annotation(pod, NPU)) and annotation(pod, "piton.sh/charged-to") is not None:
            listed = json.loads(annotation(node, "baseDeviceInfos"))
            booked = {listed.get(f"npu-{chip}", {}).get("DeviceID") for chip in chips_of(pod)}
            if booked != chips_in(mounted):
                self.report(1, f"{pod['metadata']['name']} mounts {mounted}, but has {booked}")

    def check_fitness(self, pod):
        name, node = pod["metadata"]["name"], node_of(pod)
        for source, unfit in self.unfit_since[node].items():
            for chip in unfit.keys() & {None, *chips_of(pod)}:
                if self.now - unfit[chip] > self.reaction_seconds:
                    self.report(1, f"{name} was bound to {node}, chip {chip}, unfit by {source}")
        if chips_of(pod) and "plugin" not in self.unfit_since[node]:
            self.report(7, f"{name} was bound to {node}, which has no health data")

    def check_guest_bind(self, pod):
        """A pod that another controller made."""
        self.check_fitness(pod)
        name, group = pod["metadata"]["name"], annotation(pod, GROUP_NAME)
        for other in filter(is_live, self.pods_of[None].values()):
            overdue = "deletionTimestamp" in other["metadata"] and (
                self.now - self.leaving_since[other["metadata"]["uid"]] > HUNG_SECONDS
            )
            reachable = not self.unfit_since[node_of(other)]["node"]
            same = all(annotation(other, k) == annotation(pod, k) for k in (GROUP_NAME, RANK))
            if same and reachable and not overdue:
                self.report(4, f"{name} was bound while its rank in {group} still ran")

    def check_bind(self, pod, job):
        self.check_fitness(pod)
        name = pod["metadata"]["name"]
        for other in filter(is_live, self.pods_of[job].values()):
            if (
                attempt_of(other) != attempt_of(pod)
                and not self.unfit_since[node_of(other)]["node"]
            ):
                self.report(3, f"{name} was bound while {other['metadata']['name']} still ran")
            elif annotation(other, "hccl/rankIndex") == annotation(
                pod, "hccl/rankIndex"
            ) and not is_spare(pod):
                self.report(4, f"{name} was bound while its rank still ran")
            elif world_size(other) != world_size(pod) and attempt_of(other) == attempt_of(pod):
                self.report(3, f"{name} and {other['metadata']['name']} differ in WORLD_SIZE")
        if is_spare(pod):
            return
        table_key = (pod["metadata"]["namespace"], f"rings-config-{self.job_name(pod)}")
        if table_in(self.objects["ConfigMap"].get(table_key, {})).get("status") == "completed":
            self.report(4, f"{name} was bound while the old rank table stood")
        self.ever_bound[job, attempt_of(pod)].add(annotation(pod, "hccl/rankIndex"))

    @staticmethod
    def job_name(pod):
        return pod["metadata"]["labels"]["job-name"]

    def devices_of(self, pod):
        """Of a 310P's static slice the pod says nothing. The node says which chips are cut so."""
        limits = pod["spec"]["containers"][0].get("resources", {}).get("limits", {})
        sizes = tuple(f"{key.partition('/')[2]}-" for key in limits if "Ascend310P-" in key)
        node = self.objects["Node"].get(("", node_of(pod)))
        if not sizes or not node:
            return devices_of(pod)
        listed = json.loads(annotation(node, "baseDeviceInfos"))
        return tuple(chips_in(",".join(name for name in listed if name.startswith(sizes))))

    def check_table(self, old, config_map):
        namespace, name = config_map["metadata"]["namespace"], config_map["metadata"]["name"]
        job = self.objects["AscendJob"].get((namespace, name.removeprefix("rings-config-")))
        if not job:
            return
        if old and int(config_map["data"]["version"]) <= int(old.get("data", {}).get("version", 0)):
            self.report(4, f"{name} was completed without a larger version")
        uid, table = job["metadata"]["uid"], table_in(config_map)
        servers = table.get("server_list", [{"device": table.get("rank_list")}])
        ranks = [int(device["rank_id"]) for server in servers for device in server["device"]]
        if ranks != list(range(len(ranks))):
            self.report(4, f"{name} has ranks {ranks}")
        present = [
            p for p in self.pods_of[uid].values() if "deletionTimestamp" not in p["metadata"]
        ]
        just_left = [
            p for at, p in self.left[uid].values() if self.now - at <= self.reaction_seconds
        ]
        attempt = int(config_map["data"]["attempt"])
        if "rank_list" in table:
            pods = [pod for pod in (*present, *just_left) if attempt_of(pod) == attempt]
            self.check_fabric_table(name, table["rank_list"], pods)
            return
        members = {
            (
                annotation(pod, "hccl/rankIndex"),
                pod.get("status", {}).get("podIP"),
                self.devices_of(pod),
            )
            for pod in (*present, *just_left)
            if attempt_of(pod) == attempt and self.devices_of(pod)
        }
        listed = [
            (
                str(rank),
                server["container_ip"],
                tuple(int(d["device_id"]) for d in server["device"]),
            )
            for rank, server in enumerate(servers)
        ]
        if not members.issuperset(listed) or len(listed) < len({rank for rank, *_ in members}):
            self.report(4, f"{name} is completed with {listed}, but the members are {members}")

    def check_fabric_table(self, name, entries, pods):
        """Version 2.0 names no pod, so each rank's chips are told by their nodes' addresses."""
        by_rank = defaultdict(list)
        for pod in filter(chips_of, pods):
            by_rank[int(annotation(pod, RANK))].append(pod)
        left = list(entries)
        for rank, candidates in sorted(by_rank.items()):
            own, left = left[: len(chips_of(candidates[0]))], left[len(chips_of(candidates[0])) :]
            if not any(self.are_chips_of(own, pod) for pod in candidates):
                self.report(4, f"{name} does not list the chips of rank {rank}")
        if left:
            self.report(4, f"{name} lists {len(left)} chips that no member has")

    def are_chips_of(self, entries, pod):
        if tuple(each["device_id"] for each in entries) != chips_of(pod):
            return False
        if not (node := self.objects["Node"].get(("", node_of(pod)))):
            return True
        listed = json.loads(annotation(node, "baseDeviceInfos"))
        for entry in entries:
            levels = listed[f"npu-{entry['device_id']}"].get("levelList", ())
            known = [element for level in levels for element in level["info"].values()]
            if any(e["rank_addr_list"] and e not in known for e in entry.get("level_list", ())):
                return False
        return True

    def see_gang(self, old, gang, deleted):
        for victim in gang["status"].get("reclaim", {}).get("victims", ()):
            self.asked_to_yield.add((victim["namespace"], victim["name"], victim["attempt"]))
        if deleted or not old:
            return
        name, before, after = gang["metadata"]["name"], old["status"], gang["status"]
        known = {each["number"] for each in before["incidents"]}
        new = [each for each in after["incidents"] if each["number"] not in known]
        attempts, restarts = (after[key] - before[key] for key in ("attempt", "restarts"))
        amended = self.amended(name, before, after)
        freed = sum("partOf" in each or each["cause"] == "PodDisrupted" for _, each in amended)
        if attempts not in (0, 1) or len(new) > 1 or not 0 <= restarts + freed <= len(new):
            self.report(
                5, f"{name}: {len(new)} incidents, {attempts} attempts, {restarts} restarts"
            )
        # Whether another controller's job has ended is for that controller to say.
        ended = owner(gang) and before["phase"] in ("Succeeded", "Failed")
        if ended and after["phase"] != before["phase"]:
            self.report(5, f"{name} went from {before['phase']} to {after['phase']}")
        if owner(gang) and after["phase"] == "Succeeded":
            self.check_success(name, after)
        self.check_counts(name, before, after, new, amended)
        for incident in new:
            if incident["action"] == "RestartInPlace":
                continue
            uids = {seat["rank"]: seat.get("podUID") for seat in before["seats"]}
            if not (victims := {uids.get(rank) for rank in incident["ranks"]} - {None}).isdisjoint(
                self.mourned
            ):
                self.report(5, f"{name} counted the loss of one pod twice: {incident}")
            self.mourned |= victims
            if incident["cause"] in ("Preempted", "Shrunk", "Defragmented"):
                self.check_eviction(gang, incident)
            self.check_cause(name, incident)
        for _, incident in amended:
            self.check_cause(name, incident)

    def check_cause(self, name, incident):
        if incident["cause"] in HARDWARE_CAUSES and incident.get("node") not in self.ever_faulty:
            self.report(7, f"{name} was evicted from {incident.get('node')} with no fault known")
        facts = [incident.get(key, "") for key in ("node", "chip", "code")]
        if not incident["message"] or any(fact not in incident["message"] for fact in facts):
            self.report(8, f"{name} has an incident that does not say why: {incident}")

    def amended(self, name, before, after):
        """Each incident whose cause has changed, with the old one. Only an unsettled one's may."""
        causes = {each["number"]: each["cause"] for each in before["incidents"]}
        was, still = (
            {each["incident"] for each in status.get("unsettled", ())} for status in (before, after)
        )
        known = ((causes.get(each["number"]), each) for each in after["incidents"])
        amended = [(cause, each) for cause, each in known if cause not in (None, each["cause"])]
        for _, each in amended:
            if each["number"] not in was - still:
                self.report(5, f"{name} changed the cause of a settled incident: {each}")
        return amended

    def check_success(self, name, status):
        for seat in status["seats"]:
            if "podUID" in seat and seat["podUID"] not in self.ended_well:
                self.report(
                    5, f"{name} succeeded, but rank {seat['rank']} did not end by itself with 0"
                )

    def check_counts(self, name, before, after, new, amended):
        def total(status):
            roles = status.get("budget", {}).get("roles", {}).values()
            return sum(role["failed"] + role["nodeFailed"] for role in roles)

        retries = after.get("softwareRestarts", 0) - before.get("softwareRestarts", 0)
        retries += sum(cause in SOFTWARE_CAUSES for cause, _ in amended)
        if not 0 <= retries <= sum(each["cause"] in SOFTWARE_CAUSES for each in new):
            self.report(5, f"{name} spent {retries} retries on {len(new)} incidents")
        merged = sum("partOf" in each for _, each in amended) if "budget" in after else 0
        charged = total(after) - total(before) + merged
        due = sum(each["cause"] in (*HARDWARE_CAUSES, *SOFTWARE_CAUSES) for each in new)
        if not (due if "workload" not in after else 0) <= charged <= len(new):
            self.report(5, f"{name} had {len(new)} incidents and counted {charged} failures")

    def check_eviction(self, gang, incident):
        """Some gang's stored plan must have asked for it."""
        asked = (gang["metadata"]["namespace"], gang["metadata"]["name"], incident["attempt"])
        if asked not in self.asked_to_yield:
            self.report(6, f"{asked} was evicted with no stored plan: {incident}")
        if "job " not in incident["message"]:
            self.report(8, f"{asked} does not say who got its chips")

    def see_ascendjob(self, old, job, _):
        # A job that failed validation has had no pod, and starts once it is corrected.
        if not old or condition(old, "Failed").get("reason") == "JobValidFailed":
            return
        if state_of(old) in ("Succeeded", "Failed") and state_of(job) != state_of(old):
            self.report(
                5, f"{job['metadata']['name']} went from {state_of(old)} to {state_of(job)}"
            )

    def check_the_end(self):
        """What holds only once the operator has had time to finish."""
        gangs = {owner(gang): gang["status"] for gang in self.objects["Gang"].values()}
        for job in self.objects["AscendJob"].values():
            name, uid = job["metadata"]["name"], job["metadata"]["uid"]
            if state_of(job) in ("Succeeded", "Failed"):
                continue
            bound = len(self.ever_bound[uid, gangs.get(uid, {}).get("attempt")])
            if 0 < bound < self.minimum(job):
                self.report(2, f"{name} has {bound} of its {self.minimum(job)} pods bound")
            if not bound and not condition(job, "Scheduled").get("message"):
                self.report(8, f"{name} waits and does not say why")

    @staticmethod
    def minimum(job):
        policy = job["spec"].get("runPolicy", {}).get("schedulingPolicy", {})
        replicas = sum(role.get("replicas", 1) for role in job["spec"]["replicaSpecs"].values())
        return policy.get("minAvailable") or (
            2 if annotation(job, "piton.sh/elastic") else replicas
        )
