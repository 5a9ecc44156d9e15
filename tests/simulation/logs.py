"""The pods' logs in a `World`, served as a kubelet serves them."""

from collections import defaultdict

from piton.api import evidence
from piton.api.base import format_time, merged
from piton.api.logs import Tail
from piton.api.resources import CONFIG_MAP, POD
from piton.cluster.actions import manifest
from tests.support.promises import node_of


class Logs:
    def __init__(self, world):
        self._world = world
        self._lines = defaultdict(list)
        """By pod UID: the time and text of each line."""
        self._loops = defaultdict(dict)
        """By pod UID and text: when it is next printed, and how often."""
        self.on_start = lambda pod: None
        self.unreachable = set()
        """Nodes whose logs cannot be read."""
        self.clock_errors = {}
        """By node, how far its clock is ahead."""
        self.reads = []
        """The time and the `LogRead` of each."""

    def started(self, pod):
        """Return the state of its main container."""
        self.on_start(pod)
        error = self.clock_errors.get(node_of(pod), 0)
        return {"running": {"startedAt": format_time(self._world.now + error)}}

    def print(self, pod, *texts):
        self._catch_up(pod).extend((self._world.now, text) for text in texts)

    def repeat(self, pod, seconds, text="step", after=0):
        self._loops[pod["metadata"]["uid"]][text] = self._world.now + after, seconds

    def stop(self, pod, text=None):
        """End the loop that prints this text, or all."""
        self._catch_up(pod)
        loops = self._loops[pod["metadata"]["uid"]]
        loops.pop(text) if text else loops.clear()

    def rotate(self, pod):
        self._catch_up(pod).clear()

    def read(self, read):
        world = self._world
        self.reads.append((world.now, read))
        pod = world.stored[POD].get(read.pod)
        if not pod or (node := node_of(pod)) in self.unreachable | world.dead:
            return None
        error = self.clock_errors.get(node, 0)
        tail = self._catch_up(pod)[-read.lines :]
        lines = (f"{format_time(at + error, 'microseconds')} {text}\n" for at, text in tail)
        return "".join(lines).encode()[: read.limit_bytes]

    def _catch_up(self, pod):
        uid, new = pod["metadata"]["uid"], []
        for text, (due_at, seconds) in self._loops[uid].items():
            while due_at <= self._world.now:
                new.append((due_at, text))
                due_at += seconds
            self._loops[uid][text] = due_at, seconds
        self._lines[uid] += sorted(new)
        return self._lines[uid]


def keep_evidence(world, action):
    read = {rank: Tail.parse(each, world.logs.read(each)) for rank, each in action.logs.items()}
    data = evidence.entries(action.evidence, action.table, {r: t for r, t in read.items() if t})
    owners = {"ownerReferences": [action.owner.to_wire()]}
    old = world.stored[CONFIG_MAP].get(action.key) or manifest(CONFIG_MAP, action.key, owners)
    world.put(CONFIG_MAP, merged(old, {"data": evidence.as_patch(old.get("data", {}), data)}))
