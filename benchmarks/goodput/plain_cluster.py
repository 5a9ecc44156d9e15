"""A model of a manager in MindCluster's style, with none of its code or Piton's.

It restarts the job for a crash or a report, and moves only the ranks whose nodes are gone.
"""

import math

from benchmarks.goodput.outcome import Use


class PlainCluster:
    failed_nodes = frozenset()

    def __init__(self, given, restart_seconds):
        self._restart_seconds, self._names = restart_seconds, given.node_names
        self.now, self.job_nodes = 0.0, [None] * given.job_nodes
        self.investigated, self.fails_check, self.script = set(), {}, None
        self.running, self._attempt, self._starts_at = None, 0, math.inf
        self._unfit, self._lost = set(), set()

    @property
    def waits_for(self):
        return Use.NO_SPARE if None in self.job_nodes else Use.RESTART

    def advance(self, until, *, is_calm):
        self.now = min(until, self._starts_at)

    def settle(self):
        taken = {*self.job_nodes, *self._unfit, *self._lost}
        spares = (name for name in self._names if name not in taken)
        self.job_nodes = [node or next(spares, None) for node in self.job_nodes]
        if self.running is not None:
            return
        if None in self.job_nodes or self.investigated.intersection(self.job_nodes):
            self._starts_at = math.inf
            return
        self._starts_at = min(self._starts_at, self.now + self._restart_seconds)
        if self._starts_at <= self.now:
            self.running, self._starts_at = self._attempt, math.inf

    def crash(self, _=None):
        self.running, self._starts_at = None, math.inf
        self._attempt += 1

    def drain(self, node):
        self._unfit.add(node)
        self._leave(node)

    report_fault = report_slow = drain

    def report_idle(self, nodes):
        """By default nothing acts on that code."""

    def lose(self, node):
        self._lost.add(node)
        self._leave(node)

    def regain(self, node):
        self._lost.discard(node)

    def give_back(self, node):
        self._unfit.discard(node)

    def _leave(self, node):
        if node in self.job_nodes:
            self.job_nodes[self.job_nodes.index(node)] = None
            self.crash()
