"""The resources, ports and chips that the pods on one node use."""

from collections import Counter
from collections.abc import Iterable

from piton.api.quantity import UNIT
from piton.api.share import Share
from piton.cluster.hardware.vnpu import Slice
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import HostPort


class NodeUsage:
    def __init__(self, pods: Iterable[Pod]) -> None:
        self.pods = [pod for pod in pods if pod.occupies_node]
        self.uids = frozenset(pod.uid for pod in self.pods)
        self.requested = Counter[str]()
        self.ports: list[HostPort] = []
        self.used: set[int] = set()
        self.slices: dict[int, list[Slice]] = {}
        self.shares: dict[int, list[Share]] = {}
        self.pod_with_unknown_chips = ""
        self.awaiting_plugin = [pod for pod in self.pods if pod.awaits_device_plugin]
        for pod in self.pods:
            self.requested.update(dict(pod.requirements.requests), pods=UNIT)
            self.ports.extend(pod.requirements.ports)
            if pod.slice:
                for chip in pod.chips:
                    self.slices.setdefault(chip, []).append(pod.slice)
            elif share := pod.requirements.share:
                for chip in pod.chips:
                    self.shares.setdefault(chip, []).append(share)
            else:
                self.used.update(pod.chips)
            asked = pod.requirements
            if len(pod.chips) < (asked.chips or bool(asked.vnpu or asked.share)):
                self.pod_with_unknown_chips = str(pod.meta.key)
