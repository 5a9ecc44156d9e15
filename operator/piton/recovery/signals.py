"""What a gang tells TaskD, ClusterD and outside controllers, through objects that they watch."""

import hashlib
import json
from collections.abc import Iterator, Mapping

from piton.api import names
from piton.api.base import Json, Key
from piton.api.causes import Cause, upstream_name
from piton.api.gang import Phase
from piton.api.reasons import Reason
from piton.api.resources import CONFIG_MAP, POD
from piton.cluster.actions import Patch, as_seen
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.records import SharedConfigMap
from piton.cluster.snapshot.snapshot import Snapshot
from piton.ranktable import hccl
from piton.recovery.scope import clusterd_drives
from piton.workloads.gang_info import GangInfo

# In the order that TaskD's Go structure has them.
_BLANK_RESET: Json = {
    "RankList": [],
    "UpdateTime": 0,
    "RetryTime": 0,
    "FaultFlushing": False,
    "GracefulExit": 0,
    "RestartFaultProcess": False,
}


def write_reset_config(snapshot: Snapshot, gang: GangInfo) -> Patch | None:
    """The user makes this ConfigMap, and others write it too, so only our fields are touched."""
    key = Key(gang.job.namespace, names.RESET_CONFIG_PREFIX + gang.job.name)
    stored = snapshot.cache.shared_config_maps.get(key)
    if not stored or not hccl.may_write_table(snapshot.cache, gang):
        return None
    status, signalled = gang.status, stored.meta.annotations.get(names.SIGNALLED)
    # The annotation names the last change of members that was handled, so none is signalled twice.
    occasion = f"{gang.key.name}/{status.attempt}/{status.replacements}"
    is_news = signalled != occasion and _is_due(snapshot, gang, is_first=signalled is None)
    metadata = as_seen(stored.meta)
    if is_news:
        metadata["annotations"] = {names.SIGNALLED: occasion}
    driven = gang.options.process_recovery == "on" and clusterd_drives(snapshot, gang)
    if is_news and status.replacements and (driven or _is_newer_than_members(stored, gang)):
        # Only mark it as handled. A signal later would restart workers that have long recovered.
        return Patch(CONFIG_MAP, key, {"metadata": metadata})
    if driven:
        return None
    old = _reset_fields(stored.data.get("reset.json", ""))
    new = old | {"GracefulExit": int(_is_to_save(gang))}
    data: Json = {}
    if is_news:
        retry_time = old["RetryTime"] + 1 if status.replacements else 0
        new |= {"RankList": [], "RetryTime": retry_time}
        data["restartType"] = "podReschedule"
    elif new == old:
        return None
    metadata["labels"] = {names.RESET_LABEL: "true"}
    text = json.dumps(new | {"UpdateTime": int(snapshot.now)}, separators=(",", ":"))
    data |= {"reset.json": text, "checkCode": hashlib.sha256(text.encode()).hexdigest()}
    return Patch(CONFIG_MAP, key, {"metadata": metadata, "data": data})


def report_unhealthy(gang: GangInfo, causes: Mapping[int, Cause]) -> Iterator[Patch]:
    for pod in gang.members(causes):
        said = f"Unhealthy-{upstream_name(causes[pod.rank or 0])}"
        if pod.meta.annotations.get(names.POD_STATUS) != said:
            yield _annotate(pod, {names.POD_STATUS: said})


def switch_handshake(gang: GangInfo) -> Iterator[Patch]:
    """Make the members' annotations match the hot switch, or its absence."""
    switch, spare = gang.status.switch, gang.spare_pod
    for pod in gang.members():
        is_old = switch is not None and switch.old_uid == pod.uid
        if is_old and spare and pod.operator_request == "create":
            yield _annotate(pod, {names.OPERATOR_REQUEST: None, names.BACKUP_NAME: spare.name})
        elif not is_old and names.BACKUP_NAME in pod.meta.annotations:
            yield _annotate(pod, {names.IN_HOT_SWITCH: None, names.BACKUP_NAME: None})
        elif pod.is_spare and not gang.retiring:
            yield _annotate(pod, {names.POD_TYPE: None, names.BACKUP_SOURCE: None})


def _is_to_save(gang: GangInfo) -> bool:
    if gang.status.phase is Phase.SUSPENDED or gang.status.reason == Reason.TIME_LIMIT_EXCEEDED:
        return any(pod.occupies_node for pod in gang.outgoing)
    incident = gang.status.open_incident
    return bool(gang.outgoing and incident and incident.checkpoint)


def _is_due(snapshot: Snapshot, gang: GangInfo, *, is_first: bool) -> bool:
    """A change in RetryTime makes survivors restart their workers, so its timing matters."""
    if not gang.status.replacements:
        # Reset it before a new attempt's pods start, or they would take that as an order.
        wanted = not is_first or gang.options.pod_rescheduling
        return wanted and gang.status.phase is Phase.BINDING
    # Raise it only once the rank table that the survivors will read is published.
    return hccl.is_published(gang, snapshot.cache.table_of(gang.job))


def _is_newer_than_members(stored: SharedConfigMap, gang: GangInfo) -> bool:
    """Such a ConfigMap was made after the last replacement."""
    made_at = stored.meta.creation_timestamp
    return all(pod.meta.creation_timestamp < made_at for pod in gang.members())


def _reset_fields(text: str) -> Json:
    try:
        written = json.loads(text)
    except (ValueError, RecursionError):
        written = None
    if not isinstance(written, dict) or not isinstance(written.get("RetryTime"), int):
        return dict(_BLANK_RESET)
    return _BLANK_RESET | written


def _annotate(pod: Pod, annotations: Mapping[str, str | None]) -> Patch:
    return Patch(POD, pod.meta.key, {"metadata": as_seen(pod.meta) | {"annotations": annotations}})
