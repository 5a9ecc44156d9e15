"""All Queues, and the tree that their `spec.parent` fields make of them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice

from piton.api.base import Key
from piton.api.codes import Code
from piton.cluster.objects.queue import Queue, QueueProblem, idle_in_a_parent
from piton.cluster.objects.store import Store
from piton.cluster.wording import first_few, nearest, quoted

MOST_LEVELS = 8
PARENT = ("spec", "parent")


class _Links:
    """A link that cannot hold is cut or moved, so that one bad Queue stops no other."""

    def __init__(self, parents: Mapping[str, str]) -> None:
        self.lineages: dict[str, tuple[str, ...]] = {}
        self.children: dict[str, list[str]] = {}
        self.problems: dict[str, QueueProblem] = {}
        self._parents = parents
        for name in sorted(parents):
            self._climb_from(name)

    def _climb_from(self, name: str) -> None:
        trail: dict[str, int] = {}
        while name in self._parents and name not in self.lineages and name not in trail:
            trail[name] = len(trail)
            name = self._parents[name]
        for each in islice(trail, trail.get(name, len(trail)), None):
            self.lineages[each] = (each,)
            self._report(each, Code.INVALID_PARENT, "makes a loop. This Queue is at the top level.")
        for each in reversed(trail):
            if each not in self.lineages:
                self._attach(each, self._parents[each])

    def _attach(self, name: str, parent: str) -> None:
        above = self.lineages.get(parent, ())
        if parent and not above:
            meant = nearest(parent, (each for each in self._parents if each != name))
            hint = f" Did you mean {meant}?" if meant else ""
            problem = f"is missing, so this Queue is at the top level.{hint}"
            self._report(name, Code.PARENT_NOT_FOUND, problem)
        elif len(above) == MOST_LEVELS:
            above = above[1:]
            problem = f"is too deep for {MOST_LEVELS} levels. Queue {above[0]} counts instead."
            self._report(name, Code.INVALID_PARENT, problem)
        self.lineages[name] = (name, *above)
        if above:
            self.children.setdefault(above[0], []).append(name)

    def _report(self, name: str, code: Code, problem: str) -> None:
        message = f"spec.parent is {quoted(self._parents[name])}, which {problem}"
        self.problems[name] = QueueProblem(code, PARENT, message)


class QueueTree(Store[Queue]):
    @cached_property
    def _links(self) -> _Links:
        return _Links({queue.name: queue.spec.parent for queue in self})

    def lineage(self, name: str) -> tuple[str, ...]:
        """The name, and then those of the Queues above it, nearest first."""
        return self._links.lineages.get(name) or (name,)

    def chain(self, name: str) -> list[Queue]:
        """The Queues of its lineage. Empty if it is missing."""
        return list(filter(None, map(self.named, self.lineage(name))))

    def children(self, name: str) -> Sequence[str]:
        return self._links.children.get(name, ())

    def barring(self, name: str, namespace: str) -> Queue | None:
        """The Queue of its lineage that does not admit the namespace, if any."""
        return next((each for each in self.chain(name) if not each.admits(namespace)), None)

    def problems_of(self, queue: Queue) -> Iterator[QueueProblem]:
        """The Queue's own problems, and those of its place in the tree."""
        yield from queue.problems
        if problem := self._links.problems.get(queue.name):
            yield problem
        if children := self.children(queue.name):
            yield from idle_in_a_parent(queue, first_few(sorted(children)))

    def put(self, record: Queue) -> Queue | None:
        old = super().put(record)
        if not old or old.spec.parent != record.spec.parent:
            self._unlink()
        return old

    def remove(self, key: Key, uid: str) -> Queue | None:
        self._unlink()
        return super().remove(key, uid)

    @contextmanager
    def supposing(self, record: Queue) -> Iterator[None]:
        try:
            with super().supposing(record):
                self._unlink()
                yield
        finally:
            self._unlink()

    def _unlink(self) -> None:
        vars(self).pop("_links", None)
