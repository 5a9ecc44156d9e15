"""`GangInfo`: one gang's PodGroup, terms, status and pods, and what follows from them."""

import math
from collections.abc import Collection, Container
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from piton.api import names
from piton.api.base import Key, OwnerReference, takes_fields_of
from piton.api.gang import GangStatus, Notice, Phase, Seat, chips_in
from piton.api.network import Policy
from piton.api.reasons import Reason
from piton.api.terms import Terms
from piton.api.text import as_message
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.cache.memo import Memo
from piton.cluster.hardware.kinds import BY_NAME
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.records import Group
from piton.cluster.objects.serving.instance import Instance
from piton.workloads import adoption
from piton.workloads.options import Options
from piton.workloads.topology import Topology

NO_PODS_YET = Notice(
    reason=Reason.WAITING_FOR_PODS, message="Waiting for the job's pods to be created."
)


@dataclass(frozen=True)
class ExternalWorkload:
    """What is different about a gang whose pods another controller makes."""

    owner: OwnerReference
    """The object that people know it by, such as a Deployment."""
    minimum: int
    flexible: bool
    """Its pods come and go, so one that ends or is deleted is no incident."""
    rolling: bool
    """An older or newer revision of its Deployment has pods too."""
    has_successor: bool
    """Its Deployment has a newer revision, which is to have the chips that this one gives up."""
    revision: int
    unranked: tuple[Pod, ...]
    """Pods that wait for a leaving pod's rank."""
    ranks_free_at: float | None
    """When they stop waiting for it, or a leader for its workers."""
    problem: Notice | None
    """Why no further pod of it can be placed."""
    advice: tuple[str, ...]
    one_by_one: bool
    """Its controller makes the next pod only when the last one is Ready."""
    instance: Instance | None
    """What its newest pod says, if a serving controller made that."""
    known_by: OwnerReference | None
    """The object above its owner that gets its Events."""
    is_successor: bool
    """The seats of a departed instance are kept for its service."""
    topology: Topology | None


@dataclass(frozen=True)
class GangInfo:
    group: Group
    job: Key
    asked: Terms
    """The terms at full size, whatever size an elastic job runs at."""
    options: Options
    status: GangStatus
    pods: dict[str, Pod]
    """By UID."""
    external: ExternalWorkload | None = None
    defies_policy: bool = False
    """It was started on nodes that its policy does not suit, and may recover on such nodes."""

    @classmethod
    def of(cls, cache: ClusterCache, key: Key, *, needs_pods: bool = True) -> "GangInfo | None":
        """None unless the group belongs to an AscendJob that is still to be run."""
        group = cache.groups.get(key)
        job = cache.jobs.get(group.job) if group and group.job else None
        if not (group and group.terms and job and job.group == key):
            return None
        # The Gang gets the group's owner. If that were forged, Kubernetes would collect the Gang.
        if job.finished or job.meta.terminating or not group.meta.controlled_by(job.meta.uid):
            return None
        version, known = cache.by_group[KNOWN_GANGS].get(key, (None, None))
        if version == cache.pods.version_of(key):
            return known
        options = Options.read(group.meta.labels, group.meta.annotations, cache.settings)
        if (stored := cache.gangs.get(key)) and not needs_pods:
            return cls(group, job.meta.key, group.terms, options, stored.status, {})
        found = cache.pods_of(job)
        status = stored.status if stored else _first_status(group.terms, found)
        if status.adopted and not stored:
            status = adoption.with_retries_spent(cache, key, status, options.retry_times)
        pods = {
            pod.uid: adoption.as_member(pod, group.terms) if pod.attempt is None else pod
            for pod in found
        }
        gang = cls(group, job.meta.key, group.terms, options, status, pods)
        gang = gang.as_started(cache)
        cache.by_group[KNOWN_GANGS][key] = cache.pods.version_of(key), gang
        return gang

    def as_started(self, cache: ClusterCache) -> Self:
        """MindCluster and earlier releases let any policy run on any node."""
        seat = next((s for s in (*self.status.seats, *self.status.previous) if s.chips), None)
        node, kind = seat and cache.nodes.named(seat.node), BY_NAME.get(self.asked.kind or "")
        return replace(self, defies_policy=True) if node and kind and not node.suits(kind) else self

    @takes_fields_of(GangStatus)
    def changed(self, **changes: object) -> "GangInfo":
        if all(getattr(self.status, name) == value for name, value in changes.items()):
            return self
        return replace(self, status=self.status.model_copy(update=changes))

    def without_pods(self, uids: Container[str | None]) -> Self:
        """Drops pods of an external workload that are left to their controller from now on."""
        return replace(self, pods={uid: pod for uid, pod in self.pods.items() if uid not in uids})

    def entering(self, phase: Phase, now: float, reason: str, message: str) -> "GangInfo":
        since = self.status.since if phase is self.status.phase and self.status.since else now
        return self.changed(phase=phase, since=since, reason=reason, message=as_message(message))

    @property
    def key(self) -> Key:
        return self.group.key

    @cached_property
    def terms(self) -> Terms:
        """The terms at the size of this attempt."""
        status = self.status
        # A job that has just been made elastic has the size that it runs at.
        running = len(status.seats) if status.phase in (Phase.BINDING, Phase.RUNNING) else None
        terms, kept = self.asked.at_size(status.size or running), status.layout
        # An edit of ra-block waits for the next attempt, or the members would break the new rule.
        is_kept = running and kept and kept.policy is Policy.RACKS and not self.external
        return terms.changed(layout=kept) if is_kept and status.shape == terms.shape else terms

    def bind_order(self, pod: Pod) -> tuple[int, bool]:
        """Lower is placed and bound first."""
        role = self.terms.role_of(pod.rank or 0)
        return role.priority if role else 0, not pod.is_leader

    @property
    def starves_at(self) -> float:
        if self.status.unplaceable or not self.status.waiting_since:
            return math.inf
        return self.status.waiting_since + self.options.starvation_seconds

    @property
    def is_laid_out_at_once(self) -> bool:
        """A network policy places all pods together, unless they can only come one by one."""
        return self.terms.layout is not None and not (self.external and self.external.one_by_one)

    @property
    def minimum(self) -> int:
        # An elastic job's size was chosen to fit, so all of its pods start together.
        if self.is_laid_out_at_once or self.terms.elastic:
            return self.terms.replicas
        return self.external.minimum if self.external else max(self.group.spec.min_member, 1)

    @cached_property
    def current(self) -> list[Pod]:
        """The pods of this attempt that are, or are to be, members. By rank."""
        status = self.status
        seated, retiring = {seat.pod_uid for seat in status.seats}, set(status.retiring)
        size = self.terms.replicas if self.terms.elastic else None
        pods = (
            pod
            for pod in self.pods.values()
            if (self.external or pod.attempt == status.attempt)
            and pod.rank is not None
            and pod.uid not in retiring
            # A pod that was made for another size has the wrong WORLD_SIZE.
            and (not size or pod.uid in seated or pod.node or pod.size == size)
            and (self.external or not pod.is_spare or pod.uid in seated)
        )
        return sorted(pods, key=lambda pod: pod.rank or 0)

    @cached_property
    def spare_pod(self) -> Pod | None:
        """The pod that a hot switch is starting."""
        name = self.status.switch.spare_name if self.status.switch else None
        return next((pod for pod in self.pods.values() if pod.name == name), None) if name else None

    @cached_property
    def outgoing(self) -> list[Pod]:
        """The pods that have no part in the gang any more, and are to be deleted."""
        staying = {pod.uid for pod in (*self.current, self.spare_pod) if pod}
        leaving = (pod for pod in self.pods.values() if pod.uid not in staying)
        return sorted(leaving, key=lambda pod: pod.name)

    @property
    def retiring(self) -> list[Pod]:
        return [self.pods[uid] for uid in self.status.retiring if uid in self.pods]

    def identity(self, pod: Pod) -> dict[str, str]:
        """The annotations that a pod of another controller gets when it is bound."""
        if not self.external:
            return {}
        group = dict.fromkeys((names.GROUP_NAME, names.VOLCANO_GROUP_NAME), self.key.name)
        return group | {names.RANK_INDEX: str(pod.rank), names.ATTEMPT: str(self.status.attempt)}

    @property
    def seating(self) -> str:
        """Names the members' present seats."""
        return f"{self.status.attempt}.{self.status.replacements}"

    def is_giving_up(self, pod: Pod) -> bool:
        """Whether the bare pod is marked to lose its seat, and so must not be bound to it."""
        return not pod.meta.controller and pod.meta.annotations.get(names.UNSEATED) == self.seating

    @property
    def topology(self) -> Topology | None:
        return self.external.topology if self.external else None

    def members(self, ranks: Container[int] | None = None) -> list[Pod]:
        return [pod for seat, pod in self.seated if pod and (ranks is None or seat.rank in ranks)]

    @cached_property
    def seated(self) -> list[tuple[Seat, Pod | None]]:
        """Each seat that was given to a pod, and that pod if it still exists."""
        return [(seat, self.pods.get(seat.pod_uid)) for seat in self.status.seats if seat.pod_uid]

    @cached_property
    def unseated(self) -> list[Pod]:
        seated = {seat.pod_uid for seat in self.status.seats}
        return [pod for pod in self.current if pod.uid not in seated and not pod.meta.terminating]

    @property
    def filled_ranks(self) -> set[int | None]:
        """The ranks that need no new pod."""
        return {seat.rank for seat, _ in self.seated} | {pod.rank for pod in self.current}

    @cached_property
    def candidates(self) -> list[Pod]:
        """The unseated pods that may be placed. A gated pod does not count towards its gang."""
        return [pod for pod in self.unseated if not (pod.gates or pod.node)]

    @cached_property
    def to_bind(self) -> list[tuple[Seat, Pod]]:
        seated, switch = self.seated, self.status.switch
        if switch and switch.seat and switch.seat.pod_uid:
            seated = [*seated, (switch.seat, self.spare_pod)]
        unbound = ((seat, pod) for seat, pod in seated if pod and not pod.node)
        return sorted(unbound, key=lambda each: self.bind_order(each[1])[0])

    @property
    def is_finishing(self) -> bool:
        """A member has ended well, so a pod that has not started would find nobody to work with."""
        takes_more = self.external or self.terms.all_must_succeed or self.status.replacing
        return not takes_more and any(seat.succeeded for seat in self.status.seats)

    @property
    def has_had_its_turn(self) -> bool:
        """The gang recovers, or holds all the chips that it needs while their nodes are checked."""
        status = self.status
        if not status.is_checking or status.is_recovering:
            return status.is_recovering
        return chips_in(status.seats) >= self.terms.units

    @property
    def is_newcomer(self) -> bool:
        """No node is kept for this gang, and it is exempt from no other gang's reservation."""
        status, revision = self.status, self.external.revision if self.external else 0
        favoured = status.claims or status.earmarks or status.is_interrupted or status.rolling
        return not (favoured or (self.external and self.external.is_successor)) and revision <= 1

    @property
    def is_settled(self) -> bool:
        """The gang runs, and no pod is on its way in or out."""
        status = self.status
        moving = self.to_bind or self.unseated or self.outgoing or status.replacing or status.switch
        return status.phase is Phase.RUNNING and not moving


KNOWN_GANGS = Memo[Key, tuple[int, GangInfo | None]]()
"""By group: the version of its pods, and the `GangInfo` that was built from them."""


def _first_status(terms: Terms, pods: Collection[Pod]) -> GangStatus:
    # Should the Gang be lost, the pods still say which attempt they are.
    attempt = max((pod.attempt or 0 for pod in pods), default=0)
    size = next((pod.size for pod in pods if pod.attempt == attempt), None)
    status = GangStatus(attempt=attempt, size=size, shape=terms.at_size(size).shape)
    if not adoption.were_started_elsewhere(pods):
        return status
    return status.changed(adopted=True, restarts=adoption.restarts_of(pods))
