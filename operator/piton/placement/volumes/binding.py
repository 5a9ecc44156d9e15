"""Gets a seated gang's claims bound. No pod is bound before they all are."""

from typing import NamedTuple

from piton.api import storage
from piton.api.base import Json, Key
from piton.api.resources import VOLUME, VOLUME_CLAIM
from piton.cluster.actions import Action, Patch, as_seen
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.storage import Storage, Volume, VolumeClaim
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.needs import FilterFailure
from piton.placement.volumes.claims import Unready, claims_of, look_up
from piton.placement.volumes.mounts import Mounts
from piton.placement.volumes.supply import VolumeAssignment
from piton.workloads.gang_info import GangInfo


class _Order(NamedTuple):
    """What to ask for on behalf of one unbound claim."""

    claim: VolumeClaim
    volume: str
    node: str
    pod_uid: str


class _Seated(NamedTuple):
    rank: int
    pod: Pod
    node: Node
    chosen: dict[str, str]


def volume_writes(snapshot: Snapshot, gang: GangInfo) -> list[Action]:
    known = snapshot.cache.storage
    writes: list[Action | None] = [*_acknowledged_refusals(known, gang)]
    if awaited_volumes(snapshot, gang):
        orders, spoiled = _review(snapshot, gang)
        for order in () if spoiled else orders:
            volume = known.volumes.named(order.volume)
            writes.append(_pre_bind(order.claim, volume) if volume else _select_node(order))
    return [write for write in writes if write]


def awaited_volumes(snapshot: Snapshot, gang: GangInfo) -> dict[int, str]:
    """By rank, a claim that holds the binds back."""
    known, awaited = snapshot.cache.storage, {}
    for seat, pod in gang.to_bind:
        for mount in pod.requirements.mounts:
            claim = look_up(known, pod, mount)
            if isinstance(claim, Unready):
                awaited[seat.rank] = claim.text
            elif not claim.bound:
                volume = (seat.volumes or {}).get(claim.meta.name)
                awaited[seat.rank] = (
                    f"the volume controller has not bound claim {claim.meta.name} to {volume}"
                    if volume
                    else f"provisioner {known.provisioner_of(claim)} has made no volume for claim"
                    f" {claim.meta.name} (see the claim's events)"
                )
    return awaited


def spoiled_volumes(snapshot: Snapshot, gang: GangInfo) -> dict[int, str]:
    """By rank, why the pod's volumes will not be there for it on its seat."""
    return _review(snapshot, gang)[1]


def _review(snapshot: Snapshot, gang: GangInfo) -> tuple[list[_Order], dict[int, str]]:
    known = snapshot.cache.storage
    seated = [
        _Seated(seat.rank, pod, node, seat.volumes or {})
        for seat, pod in gang.to_bind
        if pod.requirements.mounts and (node := snapshot.cache.nodes.named(seat.node))
    ]
    mounts = Mounts(snapshot, [each.pod for each in seated], snapshot.occupants(gang.key))
    mounts.supply.hopeful = True
    _renew_assignments(known, mounts, seated)
    orders: dict[Key, _Order] = {}
    spoiled: dict[int, str] = {}
    for rank, pod, node, _ in seated:
        if unready := mounts.unready.get(pod.uid):
            spoiled.update((rank, each.text) for each in unready if not each.passing)
        elif isinstance(chosen := mounts.choose(pod, node), FilterFailure):
            spoiled[rank] = f"its node is now {chosen.cause} ({node.name})"
        else:
            mounts.add(pod, node, chosen)
            for claim in (each for each in claims_of(known, pod) if each.meta.name in chosen):
                name = claim.meta.name
                if not chosen[name] and claim.refusal == (node.name, pod.uid):
                    provisioner = known.provisioner_of(claim)
                    spoiled[rank] = f"{provisioner} could not provision claim {name} on {node.name}"
                orders.setdefault(claim.meta.key, _Order(claim, chosen[name], node.name, pod.uid))
    return list(orders.values()), spoiled


def _renew_assignments(known: Storage, mounts: Mounts, seated: list[_Seated]) -> None:
    for _, pod, node, chosen in seated:
        for claim in claims_of(known, pod):
            if claim.meta.name in chosen and not claim.volume:
                mounts.supply.assignment(
                    claim.meta.key, VolumeAssignment(chosen[claim.meta.name], node)
                )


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
    marks = {} if kept else {"annotations": {storage.BOUND_BY_CONTROLLER: "yes"}}
    body = {"metadata": as_seen(volume.meta) | marks, "spec": {"claimRef": reference}}
    return Patch(VOLUME, volume.meta.key, body)


def _select_node(order: _Order) -> Patch | None:
    if order.claim.selected_node:
        return None
    ours = f"{order.node}/{order.pod_uid}"
    return _annotate(order.claim, {storage.SELECTED_NODE: order.node, storage.SELECTED_FOR: ours})


def _acknowledged_refusals(known: Storage, gang: GangInfo) -> list[Patch]:
    """A pod that has given up its seat over a refusal must be able to ask for that node again."""
    return [
        _annotate(claim, {storage.SELECTED_FOR: claim.refusal[0]})
        for pod in gang.unseated
        for claim in claims_of(known, pod)
        if claim.refusal[1] == pod.uid
    ]


def _annotate(claim: VolumeClaim, annotations: Json) -> Patch:
    metadata = as_seen(claim.meta) | {"annotations": annotations}
    return Patch(VOLUME_CLAIM, claim.meta.key, {"metadata": metadata})
