"""Traces every restart in a history back to a fault that the run injected."""

from collections import Counter

from tests.chaos.disturbances import RESTART
from tests.chaos.hardware import (
    CHIP,
    CRASH,
    EVICTION,
    FULL_DISK,
    NODE_FAULT,
    NODE_LOSS,
    OF_A_POD,
    OVER_STORAGE_LIMIT,
    SUB_HEALTH,
    Fault,
)
from tests.support.objects import attempt_of
from tests.support.promises import is_live, is_ready, is_spare, owner

OF_HARDWARE = (CHIP, SUB_HEALTH, NODE_FAULT, NODE_LOSS)
MISJUDGED = "live node marked not Ready"
# After an API server restart, kube-controller-manager can take this long to see node leases again.
_MISJUDGING_SECONDS = 120
_EXPLAINED_BY = {
    "CardUnhealthy": (CHIP,),
    "NodeUnhealthy": (NODE_FAULT, NODE_LOSS),
    "SubHealthFault": (SUB_HEALTH,),
    "PodFailed": (CRASH, OVER_STORAGE_LIMIT),
    "PodDisrupted": (EVICTION, FULL_DISK),
    # The fault came between the decision and the bind.
    "BindFailed": (*OF_HARDWARE, MISJUDGED),
    # It came between the bind and the kubelet, or the device plugin's Allocate was cut short.
    "PodRejected": (CHIP, FULL_DISK, RESTART),
}


def misjudged_nodes(history, outages, faults):
    """What an API server restart does to nodes whose kubelets are alive."""
    found, open_by_node = [], {}
    for change in (each for each in history if each.kind == "Node"):
        node, at = change.raw["metadata"]["name"], change.seen_at
        if is_ready(change.raw):
            if fault := open_by_node.pop(node, None):
                fault.ended = at
            continue
        follows = any(0 <= at - each.began < _MISJUDGING_SECONDS for each in outages)
        losses = (each for each in faults if (each.kind, each.node) == (NODE_LOSS, node))
        is_lost = any(each.began <= at <= each.ended + 1 for each in losses)
        if follows and not is_lost and node not in open_by_node:
            found.append(open_by_node.setdefault(node, Fault(MISJUDGED, node, None, None, at)))
    return found


class Causes:
    """`reaction_seconds` is how long the operator may believe in a fault after its repair."""

    def __init__(self, history, faults, reaction_seconds):
        self._faults, self._reaction_seconds = faults, reaction_seconds
        self._gangs, self._pods, self._seated_at = {}, {}, {}
        self._seats_at = {}
        """By job and incident: where the job sat when the incident began."""
        self.incidents = Counter()
        self.culprits = set()
        """The faults that restarted a job."""
        self.unexplained = []
        for change in history:
            if change.kind == "Gang":
                self._see_gang(change.raw, change.seen_at)
            elif change.kind == "Pod":
                self._see_pod(change.raw, change.deleted)

    def _see_gang(self, gang, now):
        name, after = gang["metadata"]["name"], gang["status"]
        before = self._gangs.get(owner(gang), after)
        self._gangs[owner(gang)] = after
        for seat in after["seats"]:
            self._seated_at.setdefault(seat.get("podUID"), now)
        known = {each["number"]: each["cause"] for each in before["incidents"]}
        for incident in (i for i in after["incidents"] if known.get(i["number"]) != i["cause"]):
            self.incidents[incident["cause"]] += 1
            then = self._seats_at.setdefault((owner(gang), incident["number"]), before["seats"])
            seats = [seat for seat in then if seat["rank"] in incident["ranks"]]
            if incident["number"] in known:
                # A later report has changed its cause, and that needs a fault too.
                self.incidents[known[incident["number"]]] -= 1
                seats = [s for s in (*then, *before["seats"]) if s["node"] == incident.get("node")]
            if fault := self._culprit(incident, seats, now):
                self.culprits.add(fault)
            else:
                self.unexplained.append(f"{name}: {incident['cause']}: {incident['message']}")
        restarted = any(after[key] > before[key] for key in ("attempt", "replacements"))
        if restarted and after["incidents"] == before["incidents"]:
            self.unexplained.append(f"{name} restarted with no incident")

    def _culprit(self, incident, seats, now):
        """The latest fault of the right kind that lay under one of the pods while it sat there."""
        kinds = _EXPLAINED_BY.get(incident["cause"], ())
        if "back from a short outage" in incident["message"]:
            # A crash is put down to an outage just before it, which Piton cannot look into later.
            kinds += (MISJUDGED,)
        suspects = (
            fault
            for fault in reversed(self._faults)
            if fault.kind in kinds and fault.began <= now
            for seat in seats
            if self._lay_under(fault, seat)
        )
        return next(suspects, None)

    def _lay_under(self, fault, seat):
        uid = seat.get("podUID")
        if not uid or fault.ended + self._reaction_seconds < self._seated_at[uid]:
            return False
        if fault.kind in OF_A_POD:
            return fault.pod_uid == uid and fault not in self.culprits
        if fault.kind == RESTART:
            return True
        return fault.node == seat["node"] and fault.chip in (None, *seat["chips"])

    def _see_pod(self, pod, deleted):
        """The run deletes no pod, so a running one may go only if its Gang has said so."""
        meta = pod["metadata"]
        old, self._pods[meta["uid"]] = self._pods.get(meta["uid"]), pod
        was_running = old and is_live(old) and "deletionTimestamp" not in old["metadata"]
        # A sidecar that outlives its job goes when the job is deleted.
        was_running = was_running and self._gangs[owner(pod)]["phase"] != "Succeeded"
        if not (was_running and (deleted or "deletionTimestamp" in meta)):
            return
        gang = self._gangs[owner(pod)]
        seated = any(seat.get("podUID") == meta["uid"] for seat in gang["seats"])
        if not (
            attempt_of(pod) < gang["attempt"]
            or meta["uid"] in gang["retiring"]
            or (is_spare(pod) and not seated)
        ):
            self.unexplained.append(f"pod {meta['name']} was deleted with no incident")
