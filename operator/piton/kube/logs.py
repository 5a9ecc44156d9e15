"""Reads pods' logs, and keeps them as evidence. Their text must never reach our own log."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from piton.api import evidence
from piton.api.base import Json, ObjectMeta
from piton.api.logs import LogRead, Tail
from piton.api.resources import CONFIG_MAP
from piton.cluster.actions import KeepEvidence, as_seen, manifest
from piton.kube.client import ApiError, Client, or_none

logger = logging.getLogger(__name__)

# The rest of the evidence's time is left for its write.
_SHARE_FOR_READS = 0.75

Write = Callable[[str, str, Json], Awaitable[object]]


async def read_log(client: Client, read: LogRead, seconds: float) -> bytes | None:
    """None if it failed. It is not retried, as the next look comes soon."""
    try:
        async with asyncio.timeout(seconds):
            return await client.get_bytes(read.path, read.params)
    except (ApiError, TimeoutError) as error:
        logger.debug("Could not read the log of %s: %s", read.pod, error)
        return None


async def keep_evidence(client: Client, action: KeepEvidence, write: Write) -> None:
    path, seconds = CONFIG_MAP.path(*action.key), action.seconds * _SHARE_FOR_READS

    async def tail_of(read: LogRead) -> Tail | None:
        tail = Tail.parse(read, await read_log(client, read, seconds))
        if tail and tail.is_cut:
            # The last lines matter most, and a tail that is too long has lost just those.
            shorter = read._replace(lines=max(len(tail.lines) // 2, 1))
            return Tail.parse(shorter, await read_log(client, shorter, seconds)) or tail
        return tail

    tails, stored = await asyncio.gather(
        asyncio.gather(*map(tail_of, action.logs.values())), or_none(client.call_once("GET", path))
    )
    read = {rank: tail for rank, tail in zip(action.logs, tails, strict=True) if tail}
    data: Json = evidence.entries(action.evidence, action.table, read)
    owners = {"ownerReferences": [action.owner.to_wire()]}
    if not stored:
        body = manifest(CONFIG_MAP, action.key, owners, data=data)
        await write("POST", CONFIG_MAP.path(action.key.namespace), body)
        return
    meta, old = ObjectMeta.model_validate(stored["metadata"]), stored.get("data") or {}
    owner = next((each for each in meta.owner_references if each.name == action.owner.name), None)
    if not owner:
        raise ApiError(409, "it exists, and does not belong to the job")
    # One of an earlier job with this name may not have been collected yet.
    outdated = (
        evidence.outdated_keys(old, action.evidence) if owner.uid == action.owner.uid else old
    )
    await write(
        "PATCH", path, {"metadata": as_seen(meta) | owners, "data": dict.fromkeys(outdated) | data}
    )
