"""The chip time that `piton usage` gives, and that which the watch stream shows."""

import asyncio
import csv

from piton_sandbox import ApiError
from tests.support import command
from tests.support.objects import chips_of
from tests.support.promises import is_live, share_of

TOLERANCE = 0.01
_OPEN_RECORDS = "/apis/piton.sh/v1alpha1/namespaces/default/jobrecords"


async def reported_seconds(sandbox, patience):
    """Call when the jobs are gone. Their records close as soon as a replica leads."""
    async with asyncio.timeout(patience):
        while await _has_open_record(sandbox):  # noqa: ASYNC110
            await asyncio.sleep(0.2)
    flags = ("--by", "namespace", "--since", "2d", "-o", "csv")
    result = await command.run("piton", "usage", "-A", *flags, KUBECONFIG=sandbox.kubeconfig)
    assert result.status == 0, result.err
    rows = (row for row in csv.DictReader(result.out.splitlines()) if row["namespace"] == "default")
    return 3600 * sum(float(row["chip_hours"]) for row in rows)


async def _has_open_record(sandbox):
    try:
        return (await sandbox.api.get(_OPEN_RECORDS, labelSelector="!piton.sh/ended-at"))["items"]
    except ApiError:
        return True


def watched_seconds(history):
    """Each pod's chips, from when it was seen bound until it was seen to have ended."""
    total, holding = 0, {}
    for change in history:
        meta = change.raw["metadata"]
        if change.kind == "Pod" and meta["namespace"] == "default":
            chips, since = holding.pop(meta["uid"], (0, 0))
            total += chips * (change.seen_at - since)
            if is_live(change.raw) and not change.deleted:
                holding[meta["uid"]] = _amount(change.raw), change.seen_at
    return total


def _amount(pod):
    return share[0] / 100 if (share := share_of(pod)) else len(chips_of(pod))
