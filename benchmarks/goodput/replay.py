"""What the hardware, the training script and the person on call do, whoever manages the cluster.

The manager is a `PitonCluster` or a `PlainCluster`. It is told only what it could see.
"""

import heapq
import math
import random
from collections import deque
from dataclasses import dataclass
from functools import partial
from itertools import count

from benchmarks.goodput.assumptions import DAY, HOUR
from benchmarks.goodput.attempt import Attempt
from benchmarks.goodput.incidents import Kind
from benchmarks.goodput.outcome import Count, Outcome, Use

_HANG_CODE_SECONDS = 300
# Times since 1970 are rounded when they are added.
_INSTANT = 1e-3


@dataclass
class BadNode:
    kind: Kind
    dice: random.Random
    strikes_in: float = 0
    """Seconds of training on it."""
    strikes: int = 0


class Replay:
    def __init__(self, given, cluster, incidents):
        self._given, self._cluster, self._incidents = given, cluster, deque(incidents)
        self._outcome, self._attempt, self._trained = Outcome(), None, 0
        self._timers, self._order = [], count()
        self._bad, self._slow, self._in_repair, self._out = {}, set(), set(), set()

    def run(self):
        cluster = self._cluster
        end = cluster.now + self._given.days * DAY
        while cluster.now < end:
            self._follow()
            began, use = cluster.now, self._use()
            timer_at = self._timers[0][0] if self._timers else math.inf
            until = min(end, timer_at, self._changes_at(use))
            cluster.advance(until, is_calm=use is Use.KEPT)
            self._spend(use, began, cluster.now)
            self._follow()
            while self._timers and self._timers[0][0] <= cluster.now:
                heapq.heappop(self._timers)[-1]()
                self._follow()
            if self._use() is Use.KEPT:
                self._strike_if_due()
        if attempt := self._attempt:
            self._outcome.seconds += attempt.uses(end, is_lost=attempt.struck_at <= end)
        return self._outcome

    # The clock

    def _use(self):
        """All training counts as kept here. The attempt divides it up when it ends."""
        cluster, attempt = self._cluster, self._attempt
        if not attempt:
            is_held = cluster.investigated.intersection(cluster.job_nodes)
            return Use.LOCATE if is_held else cluster.waits_for
        if cluster.now < attempt.training_at:
            return Use.START_UP
        return Use.DETECT if attempt.struck_at <= cluster.now else Use.KEPT

    def _changes_at(self, use):
        if use is not Use.KEPT:
            return self._attempt.training_at if use is Use.START_UP else math.inf
        waits = [bad.strikes_in for bad in self._bad_in_job().values()]
        waits += [self._incidents[0].after_seconds - self._trained] if self._incidents else []
        return self._cluster.now + max(min(waits, default=math.inf), 0)

    def _spend(self, use, began, now):
        if use is not Use.KEPT:
            self._outcome.seconds[use] += now - began
            return
        self._trained += now - began
        for bad in self._bad_in_job().values():
            bad.strikes_in -= now - began
        if self._slow.intersection(self._cluster.job_nodes):
            self._attempt.slow_spans.append((began, now))

    def _later(self, seconds, act, *arguments):
        at = self._cluster.now + seconds
        heapq.heappush(self._timers, (at, next(self._order), partial(act, *arguments)))

    def _follow(self):
        """Let the manager act, and note what it did."""
        cluster, attempt = self._cluster, self._attempt
        cluster.settle()
        if attempt and cluster.running != attempt.number:
            self._outcome.seconds += attempt.uses(cluster.now, is_lost=True)
            self._outcome.counts[Count.RESTARTS] += 1
            self._attempt = cluster.script = None
            self._call_person()
        if not self._attempt and cluster.running is not None:
            self._attempt = cluster.script = Attempt(self._given, cluster.running, cluster.now)
        for node in sorted(cluster.failed_nodes - self._out):
            self._note_out(node, Count.BY_CHECK)

    # What goes wrong

    def _bad_in_job(self):
        return {node: bad for node, bad in self._bad.items() if node in self._cluster.job_nodes}

    def _strike_if_due(self):
        due = (node for node, bad in self._bad_in_job().items() if bad.strikes_in <= _INSTANT)
        if node := next(due, None):
            self._recur(node)
        elif self._incidents and self._incidents[0].after_seconds <= self._trained + _INSTANT:
            self._begin(self._incidents.popleft())

    def _begin(self, incident):
        given, cluster, kind = self._given, self._cluster, incident.kind
        node, dice = cluster.job_nodes[incident.rank], random.Random(incident.seed)
        if kind is Kind.SLOW_NODE:
            self._slow.add(node)
            cluster.report_slow(node)
            self._send_to_repair(node)
        elif kind is Kind.REPORTED_FAULT:
            cluster.report_fault(node)
            self._send_to_repair(node)
            self._fail(node, Kind.OTHER_CRASH, dice)
        elif kind is Kind.LOST_NODE:
            self._attempt.struck_at = cluster.now
            self._later(given.not_ready_seconds, cluster.lose, node)
            self._later(given.reboot_seconds, cluster.regain, node)
        elif kind.recurs:
            if node not in self._bad:
                self._bad[node] = BadNode(kind, dice)
                self._outcome.counts[Count.BAD_NODES] += 1
                if dice.random() < given.check_finds:
                    cluster.fails_check[node] = kind
            self._recur(node)
        else:
            self._fail(node, kind, dice)

    def _recur(self, node):
        bad = self._bad[node]
        bad.strikes += 1
        bad.strikes_in = 1 + round(bad.dice.expovariate(1 / self._given.recurrence_seconds))
        self._fail(node, bad.kind, bad.dice)

    def _fail(self, node, kind, dice):
        given, cluster, attempt = self._given, self._cluster, self._attempt
        attempt.struck_at, luck = cluster.now, dice.random()
        others = [each for each in cluster.job_nodes if each != node]
        # Two pods that end in the same second say as little as all of them would.
        if kind.hangs:
            self._outcome.counts[Count.HANGS] += 1
            self._meanwhile(given.timeout_seconds, cluster.crash, others[:2])
            if luck < given.hang_code:
                idle = others if kind.recurs else [node, *others]
                self._meanwhile(_HANG_CODE_SECONDS, cluster.report_idle, idle)
        else:
            ending = [node] if luck < given.first_on_its_node else [node, others[0]]
            self._meanwhile(given.crash_seconds, cluster.crash, ending)

    def _meanwhile(self, seconds, act, nodes):
        """Unless the attempt has been stopped by then."""
        attempt = self._attempt
        self._later(seconds, lambda: act(nodes) if self._attempt is attempt else None)

    # What people do

    def _call_person(self):
        for node, bad in self._bad.items():
            is_known = node in self._out or node in self._cluster.investigated
            if bad.strikes >= self._given.person_after and not is_known:
                self._cluster.investigated.add(node)
                self._later(self._given.person_seconds, self._find, node)

    def _find(self, node):
        if node in self._cluster.investigated:
            self._note_out(node, Count.BY_PERSON)
            self._cluster.drain(node)

    def _note_out(self, node, how):
        self._out.add(node)
        self._cluster.investigated.discard(node)
        self._outcome.counts[how if node in self._bad else Count.GOOD_OUT] += 1
        self._send_to_repair(node)

    def _send_to_repair(self, node):
        if node not in self._in_repair:
            self._in_repair.add(node)
            self._later(self._given.repair_hours * HOUR, self._repair, node)

    def _repair(self, node):
        cluster = self._cluster
        for faults in (self._bad, cluster.fails_check):
            faults.pop(node, None)
        for nodes in (self._slow, self._in_repair, self._out, cluster.investigated):
            nodes.discard(node)
        cluster.give_back(node)
