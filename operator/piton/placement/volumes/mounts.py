"""Whether a pod's volumes let it onto a node, given the volumes of the pods already placed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from piton.api.base import Key
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.storage import Label, Reach, Volume, VolumeClaim
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.needs import FilterFailure
from piton.placement.volumes.claims import Unready, claim_key, claims_of, look_up
from piton.placement.volumes.supply import Supply, VolumeAssignment, out_of_reach

_ONE_POD = "ReadWriteOncePod"
_Attachment = tuple[str, object]
"""A CSI driver, and one of its volumes."""


class Mounts:
    def __init__(
        self, snapshot: Snapshot, pods: Sequence[Pod], present: Iterable[tuple[Pod, str]]
    ) -> None:
        self._storage = snapshot.cache.storage
        self.supply = Supply(self._storage)
        self._user_of: dict[Key, str] = {}
        self._attached: dict[str, set[_Attachment]] = defaultdict(set)
        self._claims: dict[str, list[VolumeClaim]] = {}
        self._to_check: dict[str, list[VolumeClaim]] = {}
        self._anywhere: dict[str, set[_Attachment]] = defaultdict(set)
        """By pod UID: the bound volumes that suit every node, and need no check on each."""
        self.unready: dict[str, list[Unready]] = {}
        """By pod UID."""
        mounting = [pod for pod in pods if pod.requirements.mounts]
        others = [each for each in present if each[0].requirements.mounts] if mounting else []
        chosen = _chosen_volumes(snapshot) if any(not pod.node for pod, _ in others) else {}
        for pod, name in others:
            if node := snapshot.cache.nodes.named(name):
                self.add(pod, node, {} if pod.node else chosen.get(pod.uid, {}))
        placed = {pod.uid for pod, _ in others}
        for pod in mounting:
            self._look_up(pod, is_placeholder=bool(pod.node) or pod.uid in placed)
        self._sharers = Counter(each.meta.key for own in self._claims.values() for each in own)

    def _look_up(self, pod: Pod, *, is_placeholder: bool) -> None:
        # A pod that is a placeholder for its successor does not pass on its ephemeral volumes.
        mounts = (m for m in pod.requirements.mounts if not (is_placeholder and m.ephemeral))
        found = [look_up(self._storage, pod, mount) for mount in mounts]
        claims = (each for each in found if isinstance(each, VolumeClaim))
        self._claims[pod.uid] = sorted(claims, key=lambda claim: claim.shape.size)
        to_check = self._to_check[pod.uid] = []
        for claim in self._claims[pod.uid]:
            volume = self._storage.volumes.named(claim.volume) if claim.bound else None
            if volume and volume.reach == Reach() and _ONE_POD not in claim.shape.access_modes:
                self._anywhere[pod.uid].add(self._attachment(claim, volume))
            else:
                to_check.append(claim)
        if unready := [each for each in found if isinstance(each, Unready)]:
            self.unready[pod.uid] = unready

    def add(self, pod: Pod, node: Node, chosen: Mapping[str, str]) -> None:
        self.assign(pod, node, chosen)
        for mount in pod.requirements.mounts:
            self._user_of.setdefault(claim_key(pod, mount), pod.name)
        for claim in claims_of(self._storage, pod):
            volume = self._storage.volumes.named(claim.volume or chosen.get(claim.meta.name, ""))
            self._attached[node.name].add(self._attachment(claim, volume))

    def assign(self, pod: Pod, node: Node, chosen: Mapping[str, str]) -> None:
        for claim in claims_of(self._storage, pod) if chosen else ():
            if not claim.volume and claim.meta.name in chosen:
                self.supply.assign(claim.meta.key, VolumeAssignment(chosen[claim.meta.name], node))

    def choose(self, pod: Pod, node: Node) -> dict[str, str] | FilterFailure:
        """For each unbound claim, a free volume, or "" to have one provisioned."""
        if unready := self.unready.get(pod.uid):
            return FilterFailure(f"waiting as {unready[0].text}", "", "see to the claim")
        chosen: dict[str, str] = {}
        attachments = set(self._anywhere[pod.uid])
        for claim in self._to_check.get(pod.uid, ()):
            source = self._in_use(claim) or self._source(claim, node, chosen)
            if isinstance(source, FilterFailure):
                return source
            if not claim.bound:
                chosen[claim.meta.name] = source.meta.name if source else ""
            attachments.add(self._attachment(claim, source))
        return self._over_limit(attachments, node) or chosen

    def signature(self, pod: Pod) -> tuple[object, ...] | None:
        """Equal for pods whose claims suit the same nodes, whatever they are called."""
        if pod.uid in self.unready:
            return None
        return tuple(map(self._claim_signature, self._claims.get(pod.uid, ())))

    def node_labels(self, pod: Pod) -> list[Label] | None:
        """Labels of which a node must have one, if the pod's bound volumes say so."""
        volumes = (self._storage.volumes.named(c.volume) for c in self._claims.get(pod.uid, ()))
        return next(filter(None, (volume.reach.anchors() for volume in volumes if volume)), None)

    def refused_nodes(self, pod: Pod) -> set[str]:
        """The nodes on which a provisioner last failed to make one of the pod's volumes."""
        return {claim.refusal[0] for claim in self._claims.get(pod.uid, ())} - {""}

    def undecided_shared_claims(self) -> list[VolumeClaim]:
        """The claims for which the first pod to be seated would choose on behalf of others."""
        shared = (self._storage.claims.get(key) for key, pods in self._sharers.items() if pods > 1)
        unbound = (claim for claim in shared if claim and not (claim.bound or claim.selected_node))
        return [claim for claim in unbound if claim.meta.key not in self.supply.assignments]

    def _claim_signature(self, claim: VolumeClaim) -> object:
        key = claim.meta.key
        if self._sharers[key] > 1 or key in self._user_of:
            return key
        if volume := self._storage.volumes.named(claim.volume):
            return volume.reach, self._attachment(claim, volume)[0]
        return claim.shape if self.supply.is_undecided(claim) else key

    def _in_use(self, claim: VolumeClaim) -> FilterFailure | None:
        user = self._user_of.get(claim.meta.key)
        if not user or _ONE_POD not in claim.shape.access_modes:
            return None
        cause = f"ruled out as pod {user} has the ReadWriteOncePod claim {claim.meta.name}"
        return FilterFailure(cause, "", "give each pod its own claim")

    def _source(
        self, claim: VolumeClaim, node: Node, chosen: Mapping[str, str]
    ) -> Volume | FilterFailure | None:
        if volume := self._storage.volumes.named(claim.volume):
            return out_of_reach(claim, volume, node) or volume
        return self.supply.source(claim, node, chosen.values())

    def _attachment(self, claim: VolumeClaim, volume: Volume | None) -> _Attachment:
        if not volume:
            return self._storage.provisioner_of(claim), claim.meta.key
        csi = volume.spec.csi
        return (csi.driver, csi.volume_handle) if csi else ("", None)

    def _over_limit(self, attachments: set[_Attachment], node: Node) -> FilterFailure | None:
        attached = self._attached.get(node.name, set())
        for name in sorted({driver for driver, _ in attachments - attached}):
            driver = self._storage.driver_on(node.name, name)
            limit = driver.allocatable.count if driver else None
            if limit is not None and sum(d == name for d, _ in attached | attachments) > limit:
                cause = f"at the attachment limit of driver {name}"
                return FilterFailure(cause, f"{node.name} [{limit}]", "mount fewer volumes")
        return None


def _chosen_volumes(snapshot: Snapshot) -> dict[str | None, Mapping[str, str]]:
    """By pod UID, what every gang has chosen for its unbound claims."""
    gangs = {group.meta.key for group in snapshot.cache.groups} | snapshot.cache.in_flight.keys()
    seats = (seat for status in map(snapshot.status_of, gangs) if status for seat in status.claims)
    return {seat.pod_uid: seat.volumes for seat in seats if seat.volumes}
