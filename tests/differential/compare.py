"""Piton's filters against kube-scheduler's: `python -m tests.differential.compare FIRST LAST`.

A case is one rule's two pods, sometimes with other rules mixed in, on a cluster that it shares with
the cases numbered next to it. A case's number is its seed.
"""

import asyncio
import json
import sys
from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from random import Random

from piton.api import resources
from piton.api.base import Key, merged
from piton.api.resources import NAMESPACE, POD, VOLUME_CLAIM
from piton.api.settings import Settings
from piton.cluster.cache.cache_writer import CacheWriter
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.greedy import GreedyTrial
from piton.placement.needs import Needs
from piton.placement.tentative import Place
from tests.differential import clusters, volumes
from tests.differential.clusters import HOME
from tests.differential.reference import reference
from tests.differential.rules import ALL_OR_NOTHING, EXCLUDES_BY_SAYING, FAMILIES

RULES = {name: family for family in FAMILIES for name in family(Random(0))}
CASES_PER_CLUSTER = len(RULES)
# In the first cases each rule comes alone. Later ones mix other rules in.
PURE_CASES = 2 * CASES_PER_CLUSTER
_KINDS = (
    POD,
    VOLUME_CLAIM,
    resources.VOLUME,
    resources.STORAGE_CLASS,
    resources.CSI_NODE,
    resources.NODE,
)
_READY = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}


@dataclass
class Findings:
    pods: int = 0
    disagreements: list[str] = field(default_factory=list)
    admitted: Counter = field(default_factory=Counter)
    excluded: Counter = field(default_factory=Counter)
    """Nodes by rule, counted from kube-scheduler's verdicts alone."""
    conditions: set = field(default_factory=set)
    """The status and reason of PodScheduled on the pods that fitted nowhere."""

    @property
    def untried(self):
        admitting = [f"{rule} admitted no node" for rule in RULES if not self.admitted[rule]]
        return admitting + [f"{rule} excluded none" for rule in RULES if not self.excluded[rule]]


async def prepare(real):
    for name, labels in clusters.NAMESPACES.items():
        await real.add_namespace(name, labels)
    heavy = {"metadata": {"name": "heavy"}, "handler": "none"}
    overhead = {"overhead": {"podFixed": {"cpu": "1250m"}}}
    await real.api.create("/apis/node.k8s.io/v1/runtimeclasses", heavy | overhead)


async def compare(real, cases):
    findings = Findings()
    for seed, numbers in groupby(cases, lambda number: number // CASES_PER_CLUSTER):
        await _compare_on_cluster(real, seed, list(numbers), findings)
    return findings


def _case(number):
    draw, rule = Random(f"case {number}"), list(RULES)[number % len(RULES)]
    others = [family for family in FAMILIES if family is not RULES[rule]]
    mixed_in = {}
    for family in draw.sample(others, 0 if number < PURE_CASES else draw.randint(0, 2)):
        piece = draw.choice(draw.choice(list(family(draw).values())))
        # Pod-level resources must cover the containers', which another piece may raise.
        if "resources" not in piece:
            mixed_in = merged(mixed_in, piece)
    pieces = RULES[rule](draw)[rule]
    if any("resources" in piece for piece in pieces):
        mixed_in = {k: v for k, v in mixed_in.items() if k not in ("containers", "initContainers")}
    names = (f"strict-{number}", f"lax-{number}")
    pods = zip(names, pieces, strict=True)
    return rule, [clusters.pod(name, **merged(mixed_in, piece)) for name, piece in pods]


async def _compare_on_cluster(real, seed, numbers, findings):
    cases = list(map(_case, numbers))
    pods = {pod["metadata"]["name"]: pod for _, pair in cases for pod in pair}
    await asyncio.gather(
        *(
            real.store(resource, merged(raw, _READY) if resource == resources.NODE else raw)
            for resource, raw in clusters.cluster(Random(f"cluster {seed}"))
        ),
        *(_store_pod(real, pod) for pod in pods.values()),
    )
    theirs, snapshot = await real.verdicts(pods.keys()), await _snapshot(real)
    for rule, pair in cases:
        strict, lax = (theirs[pod["metadata"]["name"]] for pod in pair)
        findings.admitted[rule] += len((lax if rule in ALL_OR_NOTHING else strict).nodes)
        findings.excluded[rule] += len(lax.nodes - strict.nodes)
        if rule in EXCLUDES_BY_SAYING:
            findings.excluded[rule] += EXCLUDES_BY_SAYING[rule] in strict.condition["message"]
        for pod in pair:
            verdict = theirs[pod["metadata"]["name"]]
            findings.pods += 1
            if not verdict.nodes:
                findings.conditions.add((verdict.condition["status"], verdict.condition["reason"]))
            if difference := _difference(snapshot, pod["metadata"]["name"], verdict):
                findings.disagreements.append(f"{rule}: {difference}\n  {json.dumps(pod)}")
    await asyncio.gather(*map(real.wipe, _KINDS))


async def _store_pod(real, raw):
    stored = await real.store(POD, raw)
    whose = raw["metadata"].get("labels", {}).get("claim", "own")
    for volume in raw["spec"].get("volumes", ()):
        if "ephemeral" in volume and whose != "none":
            name = f"{raw['metadata']['name']}-{volume['name']}"
            claim = volume["ephemeral"]["volumeClaimTemplate"] | {
                "metadata": {"name": name, "namespace": HOME}
            }
            await real.store(
                VOLUME_CLAIM, volumes.owned_by(stored, claim) if whose == "own" else claim
            )


async def _snapshot(real):
    cache = ClusterCache(Settings())
    cache_writer = CacheWriter(cache)
    for resource in (NAMESPACE, *_KINDS):
        for raw in await real.listed(resource):
            cache_writer.observe(resource, raw, 0)
    return Snapshot(cache, 0)


def _difference(snapshot, name, verdict):
    pod, nodes = snapshot.cache.pods.get(Key(HOME, name)), list(snapshot.cache.nodes)

    def trial(nodes):
        return GreedyTrial(snapshot, Key(HOME, name), [pod], Needs(), nodes)

    failures = trial(nodes).failures(pod)
    ours = {node.name for node in nodes} - failures.keys()
    if ours != verdict.nodes:
        refused = {node: failures[node].cause for node in sorted(verdict.nodes - ours)}
        return (
            f"only Piton admits {sorted(ours - verdict.nodes)}, and only Piton refuses"
            f" {refused}. kube-scheduler says: {verdict.condition['message']}"
        )
    # Seating takes its own path through the rules.
    for part in filter(None, (ours, failures)):
        filled, pinned = (trial([n for n in nodes if n.name in part]) for _ in range(2))
        filled.fill([pod], {})
        pinned.pin({pod.uid: Place(min(part))})
        if not filled.complete == pinned.complete == (part is ours):
            return f"Piton's seats contradict its filter failures on {sorted(part)}"
    return None


async def main(first, last):
    async with reference() as real:
        await prepare(real)
        findings = await compare(real, range(first, last))
    print(*findings.disagreements, *findings.untried, sep="\n")
    print(
        f"{last - first} cases, {findings.pods} pods, {len(RULES)} rules:"
        f" {len(findings.disagreements)} disagreements, {len(findings.untried)} gaps in coverage"
    )
    return bool(findings.disagreements or findings.untried)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*map(int, sys.argv[1:]))))
