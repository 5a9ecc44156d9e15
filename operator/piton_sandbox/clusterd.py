"""ClusterD: it reads the per-node ConfigMaps from the API server and publishes aggregates."""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Callable, Mapping

from piton_sandbox import aggregates
from piton_sandbox.api import Api, ApiError, Json
from piton_sandbox.hardware import DEFAULT_KIND, KINDS, Kind
from piton_sandbox.hot_switch import HotSwitches
from piton_sandbox.machine import Machine
from piton_sandbox.pod import ASCEND_REAL, is_finished
from piton_sandbox.publisher import DEVICE_PREFIX, DEVICE_REPORTS, NODE_PREFIX, NODE_REPORTS
from piton_sandbox.reports import go_json
from piton_sandbox.slices import physical_name
from piton_sandbox.timing import Timing
from piton_sandbox.workers import Workers, cancel, feed

AGGREGATES = "/api/v1/namespaces/mindx-dl/configmaps"
SERVICES = "/api/v1/namespaces/mindx-dl/services"
POD_GROUPS = "/apis/scheduling.volcano.sh/v1beta1/podgroups"
SERVICE = "clusterd-grpc-svc"
LABEL = "mx-consumer-volcano"
SWITCH_PREFIX = "mindx-dl-switchinfo-"
REPUBLISH_SECONDS = 5


class ClusterD:
    """One life of the process. What it knows dies with it."""

    def __init__(
        self,
        api: Api,
        machines: Mapping[str, Machine],
        timing: Timing,
        nodes_per_shard: int | None,
    ) -> None:
        self._api = api
        self._machines = machines
        self._lag_seconds = timing.clusterd_seconds
        self._nodes_per_shard = nodes_per_shard
        # The last good report of each node.
        self._devices: dict[str, Json] = {}
        self._switches: dict[str, Json] = {}
        self._servers: dict[str, Json] = {}
        self._pods: dict[str, Json] = {}
        self._groups: dict[str, Json] = {}
        # By subject: the entries as of their last change, and this round's shards of them.
        self._processed: dict[str, dict[str, Json]] = {}
        self._dealt: dict[str, list[str]] = {}
        self._published: dict[str, str | None] = {}
        self._republish_at = 0.0
        self._publishing = asyncio.Lock()
        self._rounds = Workers(ClusterD._round)
        self._hot_switches = HotSwitches(api, self._pods, timing)
        self._watches: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        service = {"metadata": {"name": SERVICE}, "spec": {"ports": [{"port": 8899}]}}
        try:
            await self._api.create(SERVICES, service)
        except ApiError as error:
            if error.status != 409:
                raise
        self._published = dict.fromkeys(await _aggregate_names(self._api))
        reports = {"labelSelector": "mx-consumer-cim=true"}
        sources: list[tuple[str, dict[str, str], Callable[[str, Json], None]]] = [
            (DEVICE_REPORTS, reports, self._observe_devices),
            (NODE_REPORTS, reports, self._observe_server),
            ("/api/v1/pods", {}, self._observe_pod),
            (POD_GROUPS, {}, self._observe_group),
        ]
        # No round may run on half a view: it would blank what an earlier life published.
        async with self._publishing:
            for path, params, observe in sources:
                listed = asyncio.Event()
                events = self._api.follow(path, listed=listed, **params)
                self._watches.append(asyncio.create_task(feed(events, observe)))
                async with asyncio.timeout(60):
                    await listed.wait()
        await self.publish()
        self.publish_soon()

    async def close(self) -> None:
        await cancel(*self._watches)
        await self._rounds.close()
        await self._hot_switches.close()

    def publish_soon(self) -> None:
        self._rounds.wake(self, self._lag_seconds)

    async def publish(self) -> None:
        async with self._publishing:
            if time.monotonic() >= self._republish_at:
                self._published = dict.fromkeys(self._published)
                self._dealt.clear()
            in_use = self._chips_in_use()
            devices = {node: self._device_entry(node, in_use[node]) for node in self._devices}
            wanted = dict.fromkeys(self._published, "") | self._aggregates(devices, in_use)
            for name, text in wanted.items():
                if self._published.get(name) != text:
                    metadata = {"name": name, "labels": {LABEL: "true"}}
                    await self._api.put(AGGREGATES, {"metadata": metadata, "data": {name: text}})
                    self._published[name] = text
                    self._republish_at = time.monotonic() + REPUBLISH_SECONDS
            self._hot_switches.consider(
                self._groups.values(), lambda pod: self._is_sub_healthy(pod, devices)
            )

    async def _round(self) -> float:
        await self.publish()
        return self._republish_at - time.monotonic()

    def _aggregates(
        self, devices: Mapping[str, Json], in_use: Mapping[str, set[str]]
    ) -> dict[str, str]:
        def keyed(prefix: str, entries: Mapping[str, Json]) -> dict[str, Json]:
            return {
                prefix + node: aggregates.settled_status(entry, busy=bool(in_use.get(node)))
                | {"CmName": prefix + node}
                for node, entry in sorted(entries.items())
            }

        servers = keyed(NODE_PREFIX, self._servers)
        texts = {"cluster-info-node-cm": go_json(servers) if servers else ""}
        for subject, entries in (
            ("device", keyed(DEVICE_PREFIX, devices)),
            ("switch", keyed(SWITCH_PREFIX, self._switches)),
        ):
            for number, text in enumerate(self._shards(subject, entries)):
                texts[f"cluster-info-{subject}-{number}"] = text
        return texts

    def _shards(self, subject: str, entries: dict[str, Json]) -> list[str]:
        known = self._processed.get(subject, {})
        # A report whose only news is a hidden fault changes nothing, not even the time.
        if known.keys() != entries.keys() or not all(
            aggregates.is_same(known[name], entry) for name, entry in entries.items()
        ):
            known = self._processed[subject] = entries
            self._dealt.pop(subject, None)
        if subject not in self._dealt:
            # It ranges over a Go map, whose order is new each time.
            shuffled = dict(random.sample(list(known.items()), len(known)))
            self._dealt[subject] = aggregates.shards(shuffled, self._nodes_per_shard)
        return self._dealt[subject]

    def _device_entry(self, node: str, in_use: set[str]) -> Json:
        machine, report = self._machines.get(node), self._devices[node]
        devices = aggregates.device_list(
            report.get("DeviceList") or {},
            self._kind(node),
            in_use=in_use,
            public=machine.public_faults if machine else (),
            hidden=machine is not None and machine.faults_hidden,
            cut={physical_name(each.name) for each in machine.static_slices} if machine else set(),
        )
        return report | {"DeviceList": devices, "RackID": report.get("RackID", 0)}

    def _kind(self, node: str) -> Kind:
        # A report can be written by hand for a node that is not simulated.
        machine = self._machines.get(node)
        return machine.kind if machine else KINDS[DEFAULT_KIND]

    def _chips_in_use(self) -> defaultdict[str, set[str]]:
        in_use: defaultdict[str, set[str]] = defaultdict(set)
        for pod in self._pods.values():
            if not is_finished(pod):
                in_use[pod["spec"].get("nodeName", "")] |= _chips_of(pod)
        return in_use

    def _is_sub_healthy(self, pod: Json, devices: Mapping[str, Json]) -> bool:
        node = pod["spec"].get("nodeName", "")
        if self._switches.get(node, {}).get("NodeStatus") == "SubHealthy":
            return True
        listed = devices.get(node, {}).get("DeviceList", {})
        return any(
            fault.get("fault_handling") == "SubHealthFault"
            and fault.get("npu_name") in _chips_of(pod)
            for fault in aggregates.listed_faults(listed, self._kind(node).resource)
        )

    def _observe_devices(self, change: str, report: Json) -> None:
        name, data = report["metadata"]["name"], report.get("data", {})
        if not name.startswith(DEVICE_PREFIX):
            return
        node = name.removeprefix(DEVICE_PREFIX)
        if change == "DELETED":
            self._devices.pop(node, None)
            self._switches.pop(node, None)
        else:
            if devices := aggregates.verified(data.get("DeviceInfoCfg", ""), "DeviceInfo"):
                _keep(self._devices, node, devices)
            if switch := aggregates.parsed(data.get("SwitchInfoCfg", "")):
                _keep(self._switches, node, switch)
        self.publish_soon()

    def _observe_server(self, change: str, report: Json) -> None:
        name, data = report["metadata"]["name"], report.get("data", {})
        if not name.startswith(NODE_PREFIX):
            return
        node = name.removeprefix(NODE_PREFIX)
        if change == "DELETED":
            self._servers.pop(node, None)
        elif server := aggregates.verified(data.get("NodeInfo", ""), "NodeInfo"):
            _keep(self._servers, node, server | {"UpdateTime": time.time_ns() // 10**6})
        self.publish_soon()

    def _observe_pod(self, change: str, pod: Json) -> None:
        self._observe(self._pods, change, pod)

    def _observe_group(self, change: str, group: Json) -> None:
        self._observe(self._groups, change, group)

    def _observe(self, known: dict[str, Json], change: str, item: Json) -> None:
        known[item["metadata"]["uid"]] = item
        if change == "DELETED":
            del known[item["metadata"]["uid"]]
        self.publish_soon()


async def uninstall(api: Api) -> None:
    for name in await _aggregate_names(api):
        await api.discard(f"{AGGREGATES}/{name}")
    await api.discard(f"{SERVICES}/{SERVICE}")


async def _aggregate_names(api: Api) -> list[str]:
    listing = await api.get(AGGREGATES, labelSelector=f"{LABEL}=true")
    names = (item["metadata"]["name"] for item in listing["items"])
    return [name for name in names if name.startswith("cluster-info-")]


def _keep(known: dict[str, Json], node: str, report: Json) -> None:
    if not aggregates.is_same(known.get(node), report):
        known[node] = report


def _chips_of(pod: Json) -> set[str]:
    names = pod["metadata"].get("annotations", {}).get(ASCEND_REAL, "")
    return {physical_name(name) for name in names.split(",") if name}
