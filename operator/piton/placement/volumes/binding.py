"""Gets a seated gang's claims bound. No pod is bound before they all are."""

from piton.api.base import Json, Key
from piton.api.resources import VOLUME, VOLUME_CLAIM
from piton.api.storage import BOUND_BY_CONTROLLER, SELECTED_FOR, SELECTED_NODE
from piton.cluster.actions import Action, Patch, as_seen
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.storage import Storage, Volume, VolumeClaim
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.needs import FilterFailure
from piton.placement.volumes.claims import Unready, claims_of, look_up
from piton.placement.volumes.mounts import Mounts
from piton.workloads.gang_info import GangInfo


def volume_writes(snapshot: Snapshot, gang: GangInfo) -> list[Action]:
    writes: list[Action] = [*_acknowledged_refusals(snapshot.cache.storage, gang)]
    if awaited_volumes(snapshot, gang):
        requests, spoiled = _recheck(snapshot, gang)
        writes += () if spoiled else requests
    return writes


def awaited_volumes(snapshot: Snapshot, gang: GangInfo) -> dict[int, str]:
    """By rank, a claim that holds the binds back."""
    storage, awaited = snapshot.cache.storage, {}
    for seat, pod in gang.to_bind:
        for mount in pod.requirements.mounts:
            claim = look_up(storage, pod, mount)
            if isinstance(claim, Unready):
                awaited[seat.rank] = claim.text
            elif not claim.bound:
                awaited[seat.rank] = _why_unbound(storage, claim, seat.volumes or {})
    return awaited


def _why_unbound(storage: Storage, claim: VolumeClaim, chosen: dict[str, str]) -> str:
    name, provisioner = claim.meta.name, storage.provisioner_of(claim)
    if volume := chosen.get(name):
        return f"the volume controller has not bound claim {name} to {volume}"
    return f"provisioner {provisioner} has made no volume for claim {name} (see the claim's events)"


def spoiled_volumes(snapshot: Snapshot, gang: GangInfo) -> dict[int, str]:
    """By rank, why the pod's volumes will not be there for it on its seat."""
    return _recheck(snapshot, gang)[1]


def _recheck(snapshot: Snapshot, gang: GangInfo) -> tuple[list[Patch], dict[int, str]]:
    """Check the seats' volumes again. Return the writes to make, and by rank what went wrong."""
    storage = snapshot.cache.storage
    seated = [
        (seat, pod, node)
        for seat, pod in gang.to_bind
        if pod.requirements.mounts and (node := snapshot.cache.nodes.named(seat.node))
    ]
    mounts = Mounts(snapshot, [pod for _, pod, _ in seated], snapshot.occupants(gang.key))
    mounts.supply.optimistic = True
    for seat, pod, node in seated:
        mounts.assign(pod, node, seat.volumes or {})
    requests: dict[Key, Patch | None] = {}
    spoiled: dict[int, str] = {}
    for seat, pod, node in seated:
        rank = seat.rank
        if unready := mounts.unready.get(pod.uid):
            spoiled.update((rank, each.text) for each in unready if not each.transient)
        elif isinstance(chosen := mounts.choose(pod, node), FilterFailure):
            spoiled[rank] = f"its node is now {chosen.cause} ({node.name})"
        else:
            mounts.add(pod, node, chosen)
            for claim in (each for each in claims_of(storage, pod) if each.meta.name in chosen):
                name = claim.meta.name
                if not chosen[name] and claim.refusal == (node.name, pod.uid):
                    provisioner = storage.provisioner_of(claim)
                    spoiled[rank] = f"{provisioner} could not provision claim {name} on {node.name}"
                free = storage.volumes.named(chosen[name])
                write = _pre_bind(claim, free) if free else _select_node(claim, node.name, pod)
                requests.setdefault(claim.meta.key, write)
    return list(filter(None, requests.values())), spoiled


def _pre_bind(claim: VolumeClaim, volume: Volume) -> Patch | None:
    if (kept := volume.spec.claim_ref) and kept.uid:
        return None
    reference = {
        "apiVersion": VOLUME_CLAIM.api_version,
        "kind": VOLUME_CLAIM.kind,
        "namespace": claim.meta.namespace,
        "name": claim.meta.name,
        "uid": claim.meta.uid,
    }
    # With this mark the volume controller frees the volume again, should the claim get another.
    marks = {} if kept else {"annotations": {BOUND_BY_CONTROLLER: "yes"}}
    body = {"metadata": as_seen(volume.meta) | marks, "spec": {"claimRef": reference}}
    return Patch(VOLUME, volume.meta.key, body)


def _select_node(claim: VolumeClaim, node: str, pod: Pod) -> Patch | None:
    if claim.selected_node:
        return None
    return _annotate(claim, {SELECTED_NODE: node, SELECTED_FOR: f"{node}/{pod.uid}"})


def _acknowledged_refusals(storage: Storage, gang: GangInfo) -> list[Patch]:
    """A pod that has given up its seat over a refusal must be able to ask for that node again."""
    return [
        _annotate(claim, {SELECTED_FOR: claim.refusal[0]})
        for pod in gang.unseated
        for claim in claims_of(storage, pod)
        if claim.refusal[1] == pod.uid
    ]


def _annotate(claim: VolumeClaim, annotations: Json) -> Patch:
    metadata = as_seen(claim.meta) | {"annotations": annotations}
    return Patch(VOLUME_CLAIM, claim.meta.key, {"metadata": metadata})
