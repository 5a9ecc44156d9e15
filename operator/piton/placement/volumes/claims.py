"""Looks up a pod's volume claims, and says why a claim is of no use on any node."""

from collections.abc import Iterator
from typing import NamedTuple

from piton.api.base import Key
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import Mount
from piton.cluster.objects.storage import Storage, VolumeClaim


class Unready(NamedTuple):
    text: str
    transient: bool = False
    """A controller, or our watch, is about to put it right."""


def claim_key(pod: Pod, mount: Mount) -> Key:
    return Key(pod.meta.namespace, f"{pod.name}-{mount.name}" if mount.ephemeral else mount.name)


def claims_of(storage: Storage, pod: Pod) -> Iterator[VolumeClaim]:
    """The pod's claims that exist."""
    keys = (claim_key(pod, mount) for mount in pod.requirements.mounts)
    return filter(None, map(storage.claims.get, keys))


def look_up(storage: Storage, pod: Pod, mount: Mount) -> VolumeClaim | Unready:
    """A claim that is returned is bound, or waits for a scheduler to choose its node."""
    key = claim_key(pod, mount)
    if not (claim := storage.claims.get(key)):
        if mount.ephemeral:
            return Unready(f"claim {key.name} is yet to be made from its template", transient=True)
        return Unready(f"claim {key.name} does not exist (create it in namespace {key.namespace})")
    if mount.ephemeral and not claim.meta.controlled_by(pod.uid):
        # Usually the claim belongs to an earlier attempt's pod, and is about to be collected.
        text = f"claim {key.name} does not belong to pod {pod.name} (delete it if it stays)"
        return Unready(text, transient=True)
    if claim.meta.terminating:
        return Unready(f"claim {key.name} is being deleted (create it again once it is gone)")
    return _unbindable(storage, claim) or claim


def _unbindable(storage: Storage, claim: VolumeClaim) -> Unready | None:
    name, class_name = claim.meta.name, claim.shape.storage_class
    if claim.lost or (claim.bound and not storage.volumes.named(claim.volume)):
        text = f"claim {name} is bound to volume {claim.volume}, which is missing (restore it)"
        return Unready(text, transient=not claim.lost)
    if claim.bound:
        return None
    if claim.volume:
        text = f"claim {name} is not bound to volume {claim.volume} yet (check that volume)"
        return Unready(text, transient=True)
    storage_class = storage.classes.named(class_name)
    if storage_class and storage_class.waits_for_pod:
        return None
    if class_name and not storage_class:
        return Unready(f"claim {name} is not bound (create its StorageClass, {class_name})")
    if storage_class and storage_class.provisioner:
        return Unready(f"claim {name} is not bound (check provisioner {storage_class.provisioner})")
    return Unready(f"claim {name} is not bound (create a volume that suits it)")
