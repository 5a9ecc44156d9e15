"""All pods, indexed by node and by group, with the chips that they recently released."""

from collections import Counter
from collections.abc import Collection

from piton.api.base import Key
from piton.cluster.objects.node_usage import NodeUsage
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import PodTerm
from piton.cluster.objects.silent_stops import SilentStop
from piton.cluster.objects.store import Store, discard

# The device plugin polls every 5 s, so its list of free chips trails the pods.
_PLUGIN_LAG_SECONDS = 30


class PodIndex(Store[Pod]):
    def __init__(self) -> None:
        super().__init__()
        self._by_node: dict[str, dict[str, Pod]] = {}
        self._by_group: dict[Key, dict[str, Pod]] = {}
        self._usage: dict[str, NodeUsage] = {}
        self._group_versions: dict[Key, int] = {}
        self._version = 0
        self._released_at: dict[str, dict[int, float]] = {}
        self._abandoned: set[str] = set()
        self._repelling = Counter[frozenset[PodTerm]]()
        self.anti_affinity_keys = Counter[str]()
        """The topology keys in all pods' required anti-affinity."""
        self.successes: dict[str, tuple[SilentStop, ...]] = {}
        """By UID: what could disprove a pod's success. Kept after its delete, for the decision."""

    def on_node(self, node: str) -> Collection[Pod]:
        return self._by_node.get(node, {}).values()

    def usage(self, node: str) -> NodeUsage:
        if node not in self._usage:
            self._usage[node] = NodeUsage(self.on_node(node))
        return self._usage[node]

    def version_of(self, group: Key) -> int:
        """A number that changes whenever any of the group's pods does."""
        return self._group_versions.get(group, 0)

    def of_group(self, group: Key) -> dict[str, Pod]:
        """The group's pods, by UID."""
        return self._by_group.get(group, {})

    def groups(self) -> set[Key]:
        return set(self._by_group)

    def put(self, record: Pod) -> Pod | None:
        old = self.get(record.meta.key)
        if old and old.uid == record.uid:
            record = record.after(old)
        if record.succeeded:
            self.successes[record.uid] = record.silent_stops
        super().put(record)
        # Counted first, so that terms which stay are not read again.
        self._count_terms(record.requirements.anti_affinity, 1)
        if old:
            self._unindex(old)
        if record.node:
            self._by_node.setdefault(record.node, {})[record.uid] = record
        if record.group:
            self._by_group.setdefault(record.group, {})[record.uid] = record
        self._touch(record)
        return old

    def remove(self, key: Key, uid: str) -> Pod | None:
        if old := super().remove(key, uid):
            self._unindex(old)
        return old

    def expire_tombstones(self) -> None:
        for uid in self._old_tombstones:
            self.successes.pop(uid, None)
        super().expire_tombstones()

    def abandon(self, uid: str) -> None:
        """The pod is being deleted without its kubelet, so its process may live on."""
        self._abandoned.add(uid)

    def note_release(self, pod: Pod, now: float) -> None:
        if pod.uid in self._abandoned:
            self._abandoned.remove(pod.uid)
            self._released_at.pop(pod.node, None)
        elif pod.chips:
            self._released_at.setdefault(pod.node, {}).update(dict.fromkeys(pod.chips, now))

    def just_released(self, node: str, now: float) -> dict[int, float]:
        """Chips that are free although the device plugin may not say so yet, and until when."""
        released = self._released_at.get(node, {})
        excused = ((chip, at + _PLUGIN_LAG_SECONDS) for chip, at in released.items())
        return {chip: until for chip, until in excused if now < until}

    def forget_node(self, node: str) -> None:
        self._released_at.pop(node, None)
        self._usage.pop(node, None)

    def _unindex(self, pod: Pod) -> None:
        discard(self._by_node, pod.node, pod.uid)
        if pod.group:
            discard(self._by_group, pod.group, pod.uid)
        self._count_terms(pod.requirements.anti_affinity, -1)
        self._touch(pod)

    def _count_terms(self, terms: frozenset[PodTerm], change: int) -> None:
        """A set can have thousands of terms, so only its first and its last pod read them."""
        before = self._repelling.pop(terms, 0)
        if after := before + change:
            self._repelling[terms] = after
        for key in () if before and after else {term.topology_key for term in terms}:
            if number := self.anti_affinity_keys.pop(key, 0) + change:
                self.anti_affinity_keys[key] = number

    def _touch(self, pod: Pod) -> None:
        self._usage.pop(pod.node, None)
        self._version += 1
        if pod.group in self._by_group:
            self._group_versions[pod.group] = self._version
        elif pod.group:
            self._group_versions.pop(pod.group, None)
