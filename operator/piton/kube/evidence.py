"""Reads the logs of a crash or hang, and adds them to the job's evidence ConfigMap."""

import asyncio
from collections.abc import Awaitable, Callable

from piton.api import evidence
from piton.api.base import Json, ObjectMeta
from piton.api.logs import LogRead, Tail
from piton.api.resources import CONFIG_MAP
from piton.cluster.actions import KeepEvidence, as_seen, manifest
from piton.kube.client import ApiError, Client, or_none
from piton.kube.logs import read_log

# The rest of the evidence's time is left for its write.
_SHARE_FOR_READS = 0.75

Write = Callable[[str, str, Json], Awaitable[object]]


async def keep_evidence(client: Client, action: KeepEvidence, write: Write) -> None:
    path, seconds = CONFIG_MAP.path(*action.key), action.seconds * _SHARE_FOR_READS
    reads = asyncio.gather(*(_tail(client, read, seconds) for read in action.logs.values()))
    tails, stored = await asyncio.gather(reads, or_none(client.call_once("GET", path)))
    by_rank = {rank: tail for rank, tail in zip(action.logs, tails, strict=True) if tail}
    new = evidence.entries(action.evidence, action.table, by_rank)
    owners = {"ownerReferences": [action.owner.to_wire()]}
    if not stored:
        body = manifest(CONFIG_MAP, action.key, owners, data=new)
        await write("POST", CONFIG_MAP.path(action.key.namespace), body)
        return
    meta, old = ObjectMeta.model_validate(stored["metadata"]), stored.get("data") or {}
    owner = next((each for each in meta.owner_references if each.name == action.owner.name), None)
    if not owner:
        raise ApiError(409, "it exists, and does not belong to the job")
    # One of an earlier job with this name may not have been collected yet.
    is_ours = owner.uid == action.owner.uid
    data = evidence.as_patch(old, new) if is_ours else dict.fromkeys(old) | new
    await write("PATCH", path, {"metadata": as_seen(meta) | owners, "data": data})


async def _tail(client: Client, read: LogRead, seconds: float) -> Tail | None:
    tail = Tail.parse(read, await read_log(client, read, seconds))
    if not (tail and tail.is_cut):
        return tail
    # The last lines matter most, and a tail that is too long has lost just those.
    shorter = read._replace(lines=max(len(tail.lines) // 2, 1))
    return Tail.parse(shorter, await read_log(client, shorter, seconds)) or tail
