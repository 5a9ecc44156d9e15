"""The variables that tell a training process who it is and where its leader is."""

from functools import lru_cache
from typing import NamedTuple

from piton.api import names
from piton.api.base import Json
from piton.cluster.hardware.families import FAMILIES
from piton.workloads.ascendjob.resolved_job import ResolvedJob, Slot

CLUSTERD_DOMAIN = f"{names.CLUSTERD_SERVICE}.{names.MINDX_NAMESPACE}.svc.cluster.local"


class Addresses(NamedTuple):
    leader: str
    clusterd: str


class _FromField(NamedTuple):
    path: str


_POD_IP = _FromField("status.podIP")
_Variables = dict[str, object]
_SIZE_VARIABLES = (
    *("LOCAL_WORLD_SIZE", "WORLD_SIZE", "LOCAL_RANK"),
    *("MS_LOCAL_WORKER", "MS_WORKER_NUM", "CM_LOCAL_WORKER", "CM_WORKER_SIZE"),
)


class _Strategy(NamedTuple):
    pytorch: str
    mindspore: tuple[str, ...]
    switches: _Variables


_PROCESS: _Variables = {"PROCESS_RECOVER": "on", "ELASTIC_PROCESS_RECOVER_ENABLE": "1"}
_IN_PLACE: _Variables = {"ENABLE_RESTART_FAULT_PROCESS": "on"}
RECOVER_STRATEGIES = {
    "retry": _Strategy("retry", ("UCE:1", "HCCE:1"), _PROCESS),
    "recover-in-place": _Strategy("recover", ("ARF:1",), _PROCESS | _IN_PLACE),
    "recover": _Strategy("recover", ("ARF:1",), _PROCESS),
    "elastic-training": _Strategy("elastic-training", (), {"PROCESS_RECOVER": "on"}),
    "dump": _Strategy("dump", ("TTP:1",), _PROCESS),
    "exit": _Strategy("recover", ("ARF:1",), _PROCESS),
}


def environment(resolved: ResolvedJob, slot: Slot, addresses: Addresses) -> list[Json]:
    is_mindie = resolved.options.mindie
    variables = _mindie(resolved, addresses) if is_mindie else _training(resolved, slot, addresses)
    return [
        {"name": name, "valueFrom": {"fieldRef": {"fieldPath": value.path}}}
        if isinstance(value, _FromField)
        else {"name": name, "value": str(value)}
        for name, value in variables.items()
    ]


def _mindie(resolved: ResolvedJob, addresses: Addresses) -> _Variables:
    return {
        "MINDX_TASK_ID": resolved.labels[names.JOB_ID],
        "APP_TYPE": resolved.labels[names.APP],
        "MINDX_SERVER_IP": addresses.clusterd,
        "MINDX_SERVER_DOMAIN": CLUSTERD_DOMAIN,
    }


def _training(resolved: ResolvedJob, slot: Slot, addresses: Addresses) -> _Variables:
    variables: _Variables = {}
    if slot.role.requirements.chips:
        # The pod's own annotation wins even if the plugin mistook this pod for another.
        variables["ASCEND_VISIBLE_DEVICES"] = _from_annotation(slot.role.requirements.resource)
    if leader := resolved.leader:
        variables |= _common(resolved, slot, addresses)
        if resolved.chips:
            variables |= _framework(resolved, slot, addresses.leader, leader.port)
            variables |= _recovery(resolved)
    if any(role.requirements.vnpu for role in resolved.roles):
        # Only the device plugin knows how many devices the cores come to.
        variables = {name: variables[name] for name in variables if name not in _SIZE_VARIABLES}
    return variables


def _from_annotation(key: str) -> _FromField:
    return _FromField(f"metadata.annotations['{key}']")


def _common(resolved: ResolvedJob, slot: Slot, addresses: Addresses) -> _Variables:
    role = slot.role
    variables: _Variables = {
        "MINDX_TASK_ID": resolved.job.meta.uid,
        "MINDX_SERVER_IP": addresses.clusterd,
        "MINDX_SERVER_DOMAIN": CLUSTERD_DOMAIN,
        "HostNetwork": str(role.template.spec.host_network).lower(),
        "REPLICA_TYPE": role.name,
    }
    if role.chips:
        layout, family = resolved.layout, role.requirements.family
        block = slot.rank // layout.block if layout and layout.runs else 0
        # A table of version 2.0 has no blocks that the variable would have to agree with.
        is_soft = layout and layout.soft and not (family and FAMILIES[family].has_fabric_levels)
        chosen_later = _from_annotation(names.SUPER_POD_RANK)
        variables["HCCL_LOGIC_SUPERPOD_ID"] = chosen_later if is_soft else block
    return variables


def _framework(resolved: ResolvedJob, slot: Slot, leader_ip: str, port: int) -> _Variables:
    role = slot.role
    # A pod without chips is given the size of the pods that have them.
    local = role.chips or max(each.chips for each in resolved.roles_with_pods)
    # A leader cannot listen on its Service's address.
    leader = _POD_IP if role.leads else leader_ip
    if resolved.framework == "pytorch":
        return {
            "LOCAL_WORLD_SIZE": local,
            "WORLD_SIZE": resolved.chips,
            "LOCAL_RANK": ",".join(map(str, range(local))),
            "RANK": slot.rank,
            "MASTER_ADDR": leader_ip,
            "MASTER_PORT": port,
        }
    if resolved.framework == "mindspore":
        return {
            "MS_LOCAL_WORKER": local,
            "MS_WORKER_NUM": resolved.chips,
            "MS_NODE_RANK": slot.rank,
            "MS_SCHED_HOST": leader,
            "MS_SCHED_PORT": port,
            "MS_ROLE": "MS_SCHED" if role.leads else "MS_WORKER",
            "MS_SERVER_NUM": 0,
            "NPU_POD": str(role.chips > 0).lower(),
        }
    return {
        "CM_LOCAL_WORKER": local,
        "CM_WORKER_SIZE": resolved.chips,
        "CM_RANK": slot.rank,
        "CM_CHIEF_IP": leader,
        "CM_CHIEF_PORT": port,
        "CM_CHIEF_DEVICE": 0,
        "CM_WORKER_IP": _POD_IP,
    }


def _recovery(resolved: ResolvedJob) -> _Variables:
    asked = resolved.annotations.get(names.RECOVER_STRATEGY, "")
    hot_switch = resolved.options.strategy.starts_spare
    strategies = [*_strategies(asked), *_strategies("recover" if hot_switch else "")]
    if resolved.framework == "mindspore":
        return _mindspore_recovery(resolved, strategies, asked)
    variables: _Variables = {}
    if resolved.framework == "pytorch" and (asked or hot_switch):
        for strategy in strategies:
            variables |= strategy.switches
        variables["HIGH_AVAILABILITY"] = ",".join(sorted({each.pytorch for each in strategies}))
        if asked:
            variables["HCCL_ASYNC_ERROR_HANDLING"] = 0
    return variables


@lru_cache(maxsize=16)
def _strategies(asked: str) -> tuple[_Strategy, ...]:
    """Every pod asks, and the list may be long."""
    items = dict.fromkeys(asked.split(","))
    return tuple(RECOVER_STRATEGIES[item] for item in items if item in RECOVER_STRATEGIES)


def _mindspore_recovery(
    resolved: ResolvedJob, strategies: list[_Strategy], asked: str
) -> _Variables:
    variables: _Variables = {}
    tokens = {"RSC:1"} if resolved.options.pod_rescheduling else set()
    for strategy in strategies:
        if strategy.mindspore:
            variables |= strategy.switches
            tokens.update(strategy.mindspore)
    if tokens or asked:
        variables["MS_ENABLE_TFT"] = "{" + ",".join(sorted(tokens)) + "}"
    if strategies or asked:
        variables["MINDIO_FOR_MINDSPORE"] = 1
    if asked:
        variables["MS_ENABLE_THM"] = "{HCCL_WATCHDOG:0}"
    return variables
