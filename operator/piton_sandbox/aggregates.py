"""What ClusterD makes of the per-node reports: its checks, its rewrites and its shards."""

import json
from collections.abc import Mapping, Sequence, Set

from piton_sandbox.api import Json
from piton_sandbox.faults import ChipFault, is_unhealthy, worst_level
from piton_sandbox.hardware import Kind
from piton_sandbox.reports import check_code, fault_entry, go_json

SHARD_BYTES = 800 * 1024


def parsed(text: str) -> Json | None:
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def verified(text: str, wrapper: str) -> Json | None:
    """The report without its wrapper and check code; None if the code is not right."""
    report = parsed(text) or {}
    inner = report.pop(wrapper, None)
    if not isinstance(inner, dict) or report.pop("CheckCode", "") != check_code(inner):
        return None
    return inner | report


def device_list(
    reported: Mapping[str, str],
    kind: Kind,
    *,
    in_use: Set[str],
    public: Sequence[ChipFault] = (),
    hidden: bool = False,
    cut: Set[str] = frozenset(),
) -> dict[str, str]:
    resource = kind.resource
    free = _names(reported.get(resource, ""))
    unhealthy = _names(reported.get(f"{resource}-Unhealthy", ""))
    faults = listed_faults(reported, resource)
    if hidden:
        free |= unhealthy - in_use - cut
        unhealthy = set()
        faults = [fault for fault in faults if fault.get("fault_type") != "CardUnhealthy"]
    for chip in sorted({fault.chip for fault in public}):
        name, of_chip = kind.chip_name(chip), [fault for fault in public if fault.chip == chip]
        faults.append(fault_entry(name, "PublicFault", of_chip))
        if is_unhealthy(worst_level(of_chip), in_use=name in in_use):
            unhealthy.add(name)
    for name in {fault.get("npu_name", "") for fault in faults}:
        levels = {
            fault.get("fault_handling", "")
            for fault in faults
            if fault.get("npu_name") == name and fault.get("fault_type") != "CardNetworkUnhealthy"
        }
        if "PreSeparateNPU" in levels:
            free.discard(name)
            if any(is_unhealthy(level, in_use=name in in_use) for level in levels):
                unhealthy.add(name)
            else:
                unhealthy.discard(name)
    return {
        **reported,
        resource: ",".join(sorted(free - unhealthy)),
        f"{resource}-Fault": go_json(faults),
        f"{resource}-Unhealthy": ",".join(sorted(unhealthy)),
    }


def listed_faults(devices: Mapping[str, str], resource: str) -> list[Json]:
    try:
        return [dict(fault) for fault in json.loads(devices[f"{resource}-Fault"])]
    except (KeyError, TypeError, ValueError):
        return []


def settled_status(entry: Json, *, busy: bool) -> Json:
    """ClusterD never publishes PreSeparate: it lets the node's jobs finish, then closes it."""
    if entry.get("NodeStatus") != "PreSeparate":
        return entry
    return entry | {"NodeStatus": "Healthy" if busy else "UnHealthy"}


def is_same(one: Json | None, other: Json) -> bool:
    """A new time alone is no news to ClusterD."""
    return one is not None and one | {"UpdateTime": 0} == other | {"UpdateTime": 0}


def shards(entries: Mapping[str, Json], nodes_per_shard: int | None) -> list[str]:
    """Dealt in the order given. At least one, which is empty when there is nothing to report."""
    cut: list[list[str]] = [[]]
    size = 0
    for name in entries:
        member = f"{go_json(name)}:{go_json(entries[name])}"
        size += len(member) + 1
        if cut[-1] and (size > SHARD_BYTES or len(cut[-1]) == nodes_per_shard):
            cut.append([])
            size = len(member) + 1
        cut[-1].append(member)
    return [f"{{{','.join(sorted(members))}}}" if members else "" for members in cut]


def _names(text: str) -> set[str]:
    return set(filter(None, text.split(",")))
