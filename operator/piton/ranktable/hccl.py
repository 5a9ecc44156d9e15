"""The rank table, `hccl.json`: when it is complete, and what it says."""

import hashlib
from collections.abc import Sequence
from itertools import count as counter

from pydantic import ValidationError

from piton.api import names
from piton.api.base import first_problem
from piton.api.devices import (
    DeviceConfiguration,
    RankedDevice,
    RankTable,
    Server,
    ServerName,
    SuperPod,
    configuration_in,
    configuration_text,
    members_in,
)
from piton.api.gang import Notice, Phase
from piton.api.network import Policy
from piton.api.reasons import Reason
from piton.api.text import whole_number
from piton.cluster.actions import TableStamp
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.hardware.families import BY_RESOURCE, FAMILIES
from piton.cluster.objects.node import Node, is_usable_address
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.records import Table
from piton.cluster.wording import first_few
from piton.placement.binding import describe_devices, device_configuration
from piton.ranktable.fabric import fabric_table
from piton.workloads.gang_info import GangInfo

WAITING = Notice(
    reason=Reason.WAITING_FOR_PODS, message="Waiting for every pod's chips and address."
)
_LONGEST_NAME = 253 - len(names.RANK_TABLE_PREFIX)

_Member = tuple[Pod, DeviceConfiguration]


def may_write_table(cache: ClusterCache, gang: GangInfo) -> bool:
    """Whether the gang may write its job's ConfigMaps. External workloads can share a name."""
    if not (external := gang.external):
        return True
    if not gang.terms.resource or cache.jobs.get(gang.job) or len(gang.job.name) > _LONGEST_NAME:
        return False
    stored = cache.table_of(gang.job)
    if not stored or stored.gang in (None, gang.key):
        return True
    if not gang.seated:
        # The table stays with pods that run until there are others to list.
        return False
    rivals = [pod for pod in cache.pods.of_group(stored.gang or gang.key).values() if pod.is_live]
    theirs = cache.pod_set_of(gang.key.namespace, rivals[0].meta.controller) if rivals else None
    if theirs and theirs.meta.controlled_by(external.owner.uid):
        return theirs.revision < external.revision
    return not rivals


def is_published(gang: GangInfo, stored: Table | None) -> bool:
    if not stored or not stored.members or (stored.attempt or 0) != gang.status.attempt:
        return False
    if stored.gang != (gang.key if gang.external else None):
        return False
    # Once a pod has finished, it may be deleted, and the table has done its work.
    finishing = any(seat.succeeded for seat in gang.status.seats)
    return gang.status.phase is Phase.RUNNING and (finishing or stored.members == digest(gang))


def file_stamp(gang: GangInfo, stored: Table | None) -> TableStamp:
    """What the file should hold."""
    members = stored.members if stored and is_published(gang, stored) else ""
    return TableStamp(members, stored.version if stored else 0)


def table_text(cache: ClusterCache, gang: GangInfo) -> str | Notice:
    """The completed table, or why there is none."""
    members = _members(cache, gang)
    if isinstance(members, Notice):
        return members
    if _is_of_fabric(gang):
        return _fabric(cache, gang, members)
    groups = _super_pods(gang, members)
    # Inside one super pod, as inside one node, chips do not call each other by address.
    parts = set(groups) if groups else {pod.node for pod, _ in members}
    if len(parts) > 1 and not gang.terms.shares_chips and (unaddressed := _unaddressed(members)):
        return Notice(
            reason=Reason.CHIP_WITHOUT_ADDRESS,
            message=f"No usable address for {first_few(unaddressed)}. Set it with hccn_tool, then"
            " delete the pod to restart the job.",
        )
    return _build(members, groups, mindie=gang.options.mindie).model_dump_json(exclude_none=True)


def is_inherited(cache: ClusterCache, gang: GangInfo, stored: Table | None) -> bool:
    """Whether the table that MindCluster left is the table of these very pods."""
    if not stored or stored.inherited is None or not gang.status.is_unchanged_adoption:
        return False
    members = _members(cache, gang)
    if isinstance(members, Notice):
        return False
    if _is_of_fabric(gang):
        ours = _fabric(cache, gang, members)
        return isinstance(ours, str) and members_in(ours) == stored.inherited
    return members_in(_build(members, None, mindie=False).model_dump_json()) == stored.inherited


def next_version(stored: Table | None, now: float) -> int:
    """TaskD resumes survivors only when the version rises."""
    return max((stored.version if stored else 0) + 1, int(now))


def digest(gang: GangInfo) -> str:
    """A hash of the members, which changes when one leaves or changes its address."""
    lists_addresses = not _is_of_fabric(gang)
    lines = (
        f"{seat.pod_uid} {pod.ip if pod.requirements.units and lists_addresses else ''}"
        if pod and not pod.meta.terminating
        else ""
        for seat, pod in sorted(gang.seated, key=lambda member: member[0].rank)
    )
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]


def configuration_of(pod: Pod, node: Node | None) -> DeviceConfiguration | Notice:
    """The pod's device annotation, or one made from its node where the plugin writes none."""
    if written := configuration_in(pod.meta.annotations):
        return written
    problem = f"Pod {pod.name} has no readable annotation {names.DEVICE_CONFIGURATION}."
    is_missing = not configuration_text(pod.meta.annotations)
    if is_missing and node and not FAMILIES[node.family].plugin_describes_vnpus:
        possible = node.static_slices.get(pod.requirements.resource, frozenset())
        if pod.chips or len(possible) == 1:
            return device_configuration(pod, node, pod.chips or possible)
        if possible:
            problem = (
                f"The device plugin does not say which of {node.family.chips(sorted(possible))}"
                f" on node {node.name} the static vNPU of pod {pod.name} is cut from."
            )
    elif is_missing and not pod.requirements.chips:
        message = f"Waiting for the device plugin to describe the vNPU of pod {pod.name}."
        return WAITING.changed(message=message)
    return Notice(reason=Reason.DEVICES_UNKNOWN, message=problem)


def _members(cache: ClusterCache, gang: GangInfo) -> list[_Member] | Notice:
    """The pods with devices, by rank."""
    pods = [pod for pod in gang.members() if pod.node and not pod.meta.terminating]
    # In a rolling update, the next pod may get chips only once this one has read its table.
    # Replicas that are serving also need a table while further ones wait for room.
    external = gang.external
    may_be_partial = external and (external.rolling or (external.flexible and gang.status.backlog))
    is_one_instance = external and external.instance and external.instance.size
    size = len(gang.seated) if may_be_partial and not is_one_instance else gang.terms.replicas
    if gang.status.phase is not Phase.RUNNING or gang.retiring or len(pods) < max(size, 1):
        return WAITING
    with_devices = [pod for pod in pods if pod.requirements.units]
    if not (_is_of_fabric(gang) or all(pod.ip for pod in with_devices)):
        return WAITING
    members = []
    for pod in sorted(with_devices, key=lambda pod: pod.rank or 0):
        configuration = configuration_of(pod, cache.nodes.named(pod.node))
        if isinstance(configuration, Notice):
            return configuration
        members.append((pod, configuration))
    return members


def _is_of_fabric(gang: GangInfo) -> bool:
    """Whether the table is of version 2.0, which has no pod's address in it."""
    family = BY_RESOURCE.get(gang.terms.resource)
    return family is not None and FAMILIES[family].has_fabric_levels


def _fabric(cache: ClusterCache, gang: GangInfo, members: Sequence[_Member]) -> str | Notice:
    def described(pod: Pod) -> str:
        written, node = configuration_text(pod.meta.annotations), cache.nodes.named(pod.node)
        return written if written or not node else describe_devices(pod, node, pod.chips)

    try:
        return fabric_table((described(pod) for pod, _ in members), gang.options.scaleout)
    except ValidationError as error:
        message = f"A pod's {names.NPU_CONFIGURATION} is unreadable: {first_problem(error)}."
        return Notice(reason=Reason.DEVICES_UNKNOWN, message=message)


def _super_pods(gang: GangInfo, members: Sequence[_Member]) -> list[int] | None:
    """Each member's group in a table of format 1.2. None means format 1.0."""
    layout = gang.terms.layout
    physical = [configuration.super_pod_id for _, configuration in members]
    if layout and layout.policy is Policy.SUPER_POD and (layout.soft or gang.options.mindie):
        key = names.SUPER_POD_RANK if layout.soft else names.SUPER_POD_NUMBER
        return [whole_number(pod.meta.annotations.get(key, "")) or 0 for pod, _ in members]
    if layout and layout.runs:
        return [position // layout.runs[0] for position in range(len(members))]
    if gang.terms.kind or gang.terms.shares_chips or not members or min(physical) < 0:
        return None
    # The job landed in super pods without asking. Its pods' environment says that it is one block.
    if gang.options.mindie:
        return physical
    return [0] * len(members) if len(set(physical)) == 1 else None


def _build(members: Sequence[_Member], groups: Sequence[int] | None, *, mindie: bool) -> RankTable:
    """Chips are numbered straight through, however many each pod has."""
    rank_ids, servers = counter(), []
    one_per_node = len({pod.node for pod, _ in members}) == len(members)
    for pod, configuration in members:
        devices = tuple(
            RankedDevice(
                device_id=each.device_id,
                device_ip=each.device_ip,
                super_device_id=(each.super_device_id or None) if groups else None,
                rank_id=str(next(rank_ids)),
            )
            for each in configuration.devices
        )
        server = Server(
            device=devices,
            hardware_type=pod.meta.annotations.get(names.HARDWARE_TYPE) if mindie else None,
            server_id=configuration.host_ip if one_per_node else pod.uid,
            host_ip=configuration.host_ip,
            container_ip=pod.ip,
        )
        servers.append(server)
    table = RankTable(server_list=tuple(servers), server_count=str(len(servers)))
    if not groups:
        return table
    by_group: dict[int, list[ServerName]] = {}
    for group, server in zip(groups, servers, strict=True):
        by_group.setdefault(group, []).append(ServerName(server_id=server.server_id))
    super_pods = tuple(
        SuperPod(super_pod_id=str(group), server_list=tuple(inside))
        for group, inside in sorted(by_group.items())
    )
    return table.model_copy(update={"version": "1.2", "super_pod_list": super_pods})


def _unaddressed(members: Sequence[_Member]) -> list[str]:
    return [
        f"chip {pod.requirements.family or 'number'}-{device.device_id} on node {pod.node}"
        for pod, configuration in members
        for device in configuration.devices
        if not is_usable_address(device.device_ip)
    ]
