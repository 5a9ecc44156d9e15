"""Works out the metrics that `piton.api.metrics` describes."""

import collections
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from itertools import pairwise

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from piton.accounting.ledger import Ledger
from piton.api.causes import Cause
from piton.api.gang import GangStatus, Incident, Phase
from piton.api.metrics import METRICS
from piton.api.quantity import Tally, tidy
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.snapshot.snapshot import Snapshot
from piton.kube.client import Client
from piton.queueing.fair_shares import fair_shares_of, use_of
from piton.status import troubled_jobs
from piton.status.chip_states import chips_by_state

_WAIT_BUCKETS = (1, 10, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)
_RECOVERY_BUCKETS = (0.5, 1, 2, 5, 10, 30, 60, 120, 300, 900, 3600)
_RECOVERY_PHASES = ("stop", "bind", "start")

_Samples = Mapping[tuple[str, ...], float]


class Metrics(Collector):
    def __init__(
        self,
        cache: ClusterCache,
        client: Client,
        leads: Callable[[], bool],
        is_current: Callable[[], bool],
    ) -> None:
        self._cache, self._client = cache, client
        self._leads, self._is_current = leads, is_current
        self.ledger: Callable[[], Ledger | None] = lambda: None
        self.registry = registry = CollectorRegistry(auto_describe=False)
        ProcessCollector(registry=registry)
        registry.register(self)
        self.cycle_seconds = Histogram(*_spec("round_seconds"), registry=registry)
        self._waits = Histogram(*_spec("wait_seconds"), buckets=_WAIT_BUCKETS, registry=registry)
        self._recoveries = Histogram(
            *_spec("recovery_seconds"), buckets=_RECOVERY_BUCKETS, registry=registry
        )
        self._incidents = Counter(*_spec("incidents_total"), registry=registry)
        self._lost = Counter(*_spec("chip_seconds_lost_total"), registry=registry)
        # Start each series at 0, or Prometheus would not see its first increase.
        for cause in Cause:
            self._incidents.labels(cause)
            self._lost.labels(cause)

    def gang_changed(self, before: GangStatus, after: GangStatus) -> None:
        if after.phase is Phase.BINDING and before.phase is not Phase.BINDING:
            self._waits.observe(after.since - (before.waiting_since or after.since))
        known = {each.number: each for each in before.settled_incidents}
        # A counter cannot go down, so an incident is counted only once its cause is final.
        for incident in after.settled_incidents:
            earlier = known.get(incident.number)
            if not earlier and not incident.part_of:
                self._incidents.labels(incident.cause).inc()
            if not incident.is_open and (not earlier or earlier.is_open):
                self._incident_closed(incident)

    def _incident_closed(self, incident: Incident) -> None:
        self._lost.labels(incident.cause).inc(incident.chip_seconds_lost or 0)
        times = incident.detected_at, incident.stopped_at, incident.rebound_at, incident.running_at
        for phase, (began, ended) in zip(_RECOVERY_PHASES, pairwise(times), strict=True):
            if began and ended:
                self._recoveries.labels(phase).observe(ended - began)

    def collect(self) -> Iterable[Metric]:
        errors: _Samples = {(str(code),): n for code, n in {0: 0, **self._client.errors}.items()}
        yield _family("leader", {(): self._leads()})
        yield _family("view_current", {(): self._is_current()})
        yield _family("api_errors_total", errors)
        yield _family("api_calls_total", self._client.calls)
        # Only the leader reports these, so that a sum over the replicas is right.
        if self._leads():
            now = time.time()
            with closing(Snapshot(self._cache, now)) as snapshot:
                yield from _node_metrics(snapshot)
                yield from _queue_metrics(snapshot)
            for trouble, jobs in troubled_jobs.find(self._cache, now).items():
                yield _family(f"job_{trouble}", {tuple(job): n for job, n in jobs.items()})
            if ledger := self.ledger():
                used, lost = ledger.meters.read(now)
                yield _family("usage_chip_seconds_total", used)
                yield _family("usage_lost_chip_seconds_total", lost)


def _node_metrics(snapshot: Snapshot) -> Iterator[Metric]:
    cache, chips = snapshot.cache, Tally[tuple[str, ...]]()
    nodes = [node for node in cache.our_nodes() if node.inventory]
    for node in nodes:
        for state, amount in chips_by_state(snapshot, node).items():
            chips[node.family.resource, state] = tidy(chips[node.family.resource, state] + amount)
    yield _family("chips", chips)
    reports = (cache.reports_of(node.name)[0] for node in nodes if node.ready)
    oldest = min((report.written_at for report in reports if report), default=snapshot.now)
    yield _family("health_data_age_seconds", {(): max(snapshot.now - oldest, 0)})
    without_data = sum(snapshot.health(node).blind for node in nodes)
    yield _family("nodes_without_health_data", {(): without_data})


def _queue_metrics(snapshot: Snapshot) -> Iterator[Metric]:
    cache = snapshot.cache
    queues = [queue.name for queue in cache.queues]
    resources = [each for each, family in BY_RESOURCE.items() if snapshot.total_chips[family]]
    pairs = [(queue, resource) for queue in queues for resource in resources]
    shares: _Samples = {(q, r): fair_shares_of(snapshot, r).shares[q] for q, r in pairs}
    uses: _Samples = {(q, r): use_of(snapshot, r).get(q, 0) for q, r in pairs}
    yield _family("queue_share_chips", shares)
    yield _family("queue_used_chips", uses)
    gangs = collections.Counter[tuple[str, ...]]({(queue, Phase.WAITING): 0 for queue in queues})
    waits: dict[tuple[str, ...], float] = {(queue,): 0 for queue in queues}
    for key, status in snapshot.statuses.items():
        # Anyone can name a queue, but only those that exist become a label.
        if (group := cache.groups.get(key)) and (group.queue,) in waits:
            gangs[group.queue, status.phase] += 1
            waited = snapshot.now - (status.waiting_since or snapshot.now)
            waits[group.queue,] = max(waits[group.queue,], waited)
    yield _family("gangs", gangs)
    yield _family("queue_longest_wait_seconds", waits)


def _spec(short_name: str) -> tuple[str, str, list[str]]:
    described = METRICS[name := f"piton_{short_name}"]
    return name, described.meaning, described.labels.split()


def _family(short_name: str, samples: _Samples) -> Metric:
    name, meaning, labels = _spec(short_name)
    make = GaugeMetricFamily if METRICS[name].kind == "gauge" else CounterMetricFamily
    family = make(name, meaning, labels=labels)
    for values, number in sorted(samples.items()):
        family.add_metric(values, number)
    return family
