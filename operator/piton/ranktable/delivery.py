"""Writes the rank table to its ConfigMap, and to a file for jobs that mount one."""

import base64
import gzip

from piton.api import names
from piton.api.base import Json
from piton.api.devices import COMPRESSED_TABLE, INITIALIZING_TABLE, MOST_TABLE_BYTES, OMITTED_TABLE
from piton.api.gang import Phase
from piton.api.resources import CONFIG_MAP, POD
from piton.cluster.actions import Action, Create, Patch, WriteTable, as_seen, manifest
from piton.cluster.cache.cluster_cache import ClusterCache, table_key
from piton.ranktable import hccl
from piton.workloads.gang_info import GangInfo

_MOST_SURVIVORS_REFRESHED = 64
# The rest follow in later plans, so that a gang is never too busy to answer a fault.
_PODS_PER_PLAN = 128


def deliver_table(cache: ClusterCache, gang: GangInfo, now: float) -> list[Action | None]:
    if gang.status.phase in (Phase.PENDING, Phase.SUCCEEDED, Phase.FAILED):
        return []
    if not hccl.may_write_table(cache, gang):
        return []
    return [_to_config_map(cache, gang, now), _to_file(cache, gang)]


def refresh_mounts(cache: ClusterCache, gang: GangInfo) -> list[Patch]:
    """A kubelet updates a mounted ConfigMap when its pod changes, or else in a minute or so."""
    stored = cache.table_of(gang.job) if gang.terms.table_mounted else None
    if not stored or gang.status.is_unchanged_adoption or not hccl.is_published(gang, stored):
        return []
    # In a large job only new pods are patched, or replacing one would cost a write for each.
    also_survivors = len(gang.seated) <= _MOST_SURVIVORS_REFRESHED
    version, patches = str(stored.version), []
    for pod in gang.members():
        seen = pod.meta.annotations.get(names.TABLE_VERSION)
        if pod.is_live and seen != version and (also_survivors or not seen):
            metadata = {"annotations": {names.TABLE_VERSION: version}, "uid": pod.uid}
            patches.append(Patch(POD, pod.meta.key, {"metadata": metadata}))
    return patches[:_PODS_PER_PLAN]


def _to_config_map(cache: ClusterCache, gang: GangInfo, now: float) -> Create | Patch | None:
    stored, attempt = cache.table_of(gang.job), gang.status.attempt
    if hccl.is_published(gang, stored):
        return None
    writer = gang.key if gang.external else None
    marks = {names.TABLE_OF: writer.name} if writer else {}
    key = table_key(gang.job)
    if stored and hccl.is_inherited(cache, gang, stored):
        # A new version would tell TaskD that the members have changed.
        adopted = {"annotations": marks | {names.MEMBERS: hccl.digest(gang)}}
        return Patch(CONFIG_MAP, key, {"metadata": adopted | as_seen(stored.meta)})
    withdrawn = ("initializing", attempt, writer)
    text, gzipped, members = hccl.table_text(cache, gang), None, ""
    data: Json = {names.RANK_TABLE_KEY: INITIALIZING_TABLE, "attempt": str(attempt)}
    if isinstance(text, str):
        data[names.RANK_TABLE_KEY], gzipped = _as_stored(text)
        data["version"] = str(hccl.next_version(stored, now))
        members = hccl.digest(gang)
    elif stored and (stored.status, stored.attempt, stored.gang) == withdrawn:
        return None
    marks[names.MEMBERS] = members
    content: Json = {"data": data}
    if stored or gzipped:
        content["binaryData"] = {names.PACKED_TABLE_KEY: gzipped}
    if stored:
        edits = {"annotations": {names.TABLE_OF: None} | marks} | as_seen(stored.meta)
        return Patch(CONFIG_MAP, key, {"metadata": edits, **content})
    owner = gang.external.owner if gang.external else gang.group.meta.controller
    owned = {"annotations": marks, "ownerReferences": [owner.to_wire()] if owner else []}
    return Create(CONFIG_MAP, key, manifest(CONFIG_MAP, key, owned, **content))


def _as_stored(text: str) -> tuple[str, str | None]:
    """What the ConfigMap has under its plain key, and under its binary one."""
    if len(text) <= MOST_TABLE_BYTES:
        return text, None
    packed = gzip.compress(text.encode(), compresslevel=6, mtime=0)
    if len(packed) > MOST_TABLE_BYTES:
        return OMITTED_TABLE, None
    return COMPRESSED_TABLE, base64.b64encode(packed).decode()


def _to_file(cache: ClusterCache, gang: GangInfo) -> WriteTable | None:
    """The file follows the ConfigMap, which is where the version is kept."""
    if not (gang.terms.table_volume and cache.settings.rank_table_directory):
        return None
    stored = cache.table_of(gang.job)
    stamp = hccl.file_stamp(gang, stored)
    if cache.table_files.get(gang.job) == stamp:
        return None
    as_found = gang.status.is_unchanged_adoption
    if as_found and not stamp.members and all(pod and pod.is_live for _, pod in gang.seated):
        # No member has left, so the file that MindCluster wrote is not withdrawn.
        return None
    text = hccl.table_text(cache, gang) if stamp.members else INITIALIZING_TABLE
    # A finished pod may be gone, and then the table cannot be rebuilt. The file still has it.
    return WriteTable(gang.job, text, stamp, as_found) if isinstance(text, str) else None
