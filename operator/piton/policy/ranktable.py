"""The rank table, `hccl.json`: when it is complete, and what it says."""

import hashlib
from collections.abc import Sequence
from itertools import count as counter
from typing import NamedTuple

from pydantic import ValidationError

from piton.api import names
from piton.api.devices import DeviceConfiguration, RankedDevice, RankTable, Server
from piton.api.gang import Notice, Phase
from piton.model.node import is_usable_address
from piton.model.pod import Pod
from piton.model.records import Table
from piton.model.roster import Roster
from piton.model.wording import first_few

WAITING = Notice(reason="WaitingForPods", message="Waiting for every pod's chips and address.")
# A ConfigMap holds 1 MiB, other keys included.
_MOST_BYTES = 2**20 - 4096


class Complete(NamedTuple):
    members: str
    """A digest of the pods, so that an unchanged table is not built again."""
    text: str | None
    """None if the ConfigMap has this table already."""


def wanted_table(roster: Roster, stored: Table | None) -> Complete | Notice:
    if is_published(roster, stored):
        return Complete(_digest(roster), None)
    if roster.status.phase is not Phase.RUNNING or roster.retiring:
        return WAITING
    members = [pod for pod in roster.members() if pod.node and not pod.meta.terminating]
    members.sort(key=lambda pod: pod.rank or 0)
    if len(members) < roster.terms.replicas or any(p.demand.chips and not p.ip for p in members):
        return WAITING
    table = build(members)
    if isinstance(table, Notice):
        return table
    text = table.model_dump_json()
    if len(text) > _MOST_BYTES:
        message = f"The table takes {len(text)} bytes, and a ConfigMap holds 1 MiB."
        return Notice(reason="TableTooLarge", message=message)
    return Complete(_digest(roster), text)


def is_published(roster: Roster, stored: Table | None) -> bool:
    if not stored or not stored.members or stored.attempt != roster.status.attempt:
        return False
    # Once a pod has finished, it may be deleted, and the table has done its work.
    finishing = any(seat.succeeded for seat in roster.status.seats)
    return roster.status.phase is Phase.RUNNING and (finishing or stored.members == _digest(roster))


def build(members: Sequence[Pod]) -> RankTable | Notice:
    """Build from pods in rank order. Chips are numbered straight through, whatever each has."""
    with_chips = [pod for pod in members if pod.demand.chips]
    configurations = []
    for pod in with_chips:
        try:
            text = pod.meta.annotations.get(names.DEVICE_CONFIGURATION, "")
            configurations.append(DeviceConfiguration.model_validate_json(text))
        except ValidationError:
            message = f"Pod {pod.name} has no readable annotation {names.DEVICE_CONFIGURATION}."
            return Notice(reason="DevicesUnknown", message=message)
    pairs = list(zip(with_chips, configurations, strict=True))
    nodes = {pod.node for pod in with_chips}
    if len(nodes) > 1 and (unaddressed := _unaddressed(pairs)):
        return Notice(
            reason="ChipWithoutAddress",
            message=f"No usable address for {first_few(unaddressed)}. Set it with hccn_tool, then"
            " delete the pod to restart the job.",
        )
    rank_ids = counter()
    servers = tuple(
        Server(
            device=tuple(
                RankedDevice(
                    device_id=each.device_id, device_ip=each.device_ip, rank_id=str(next(rank_ids))
                )
                for each in configuration.devices
            ),
            server_id=configuration.host_ip if len(nodes) == len(pairs) else pod.uid,
            host_ip=configuration.host_ip,
            container_ip=pod.ip,
        )
        for pod, configuration in pairs
    )
    return RankTable(server_list=servers, server_count=str(len(servers)))


def next_version(stored: Table | None, now: float) -> int:
    """TaskD resumes survivors only on a larger number."""
    return max((stored.version if stored else 0) + 1, int(now))


def _unaddressed(pairs: Sequence[tuple[Pod, DeviceConfiguration]]) -> list[str]:
    return [
        f"chip {names.CHIP_PREFIX}{device.device_id} on node {pod.node}"
        for pod, configuration in pairs
        for device in configuration.devices
        if not is_usable_address(device.device_ip)
    ]


def _digest(roster: Roster) -> str:
    """Changes when a member leaves or changes its address."""
    lines = (
        f"{seat.pod_uid} {pod.ip if pod and seat.chips else ''}"
        if pod and not pod.meta.terminating
        else ""
        for seat, pod in sorted(roster.seated, key=lambda member: member[0].rank)
    )
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]
