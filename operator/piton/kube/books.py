"""Reads job records and daily totals. Neither is watched, as there are far too many to keep."""

import logging
from collections.abc import AsyncIterator

from pydantic import ValidationError

from piton.api import names
from piton.api.accounting import DailyUsage, DailyUsageStatus, JobRecord, JobRecordStatus
from piton.api.base import Key, first_problem, key_of
from piton.api.resources import DAILY_USAGE, JOB_RECORD
from piton.kube.client import Client

logger = logging.getLogger(__name__)


async def stored_days(client: Client) -> list[str]:
    """Oldest first."""
    pages = client.pages(DAILY_USAGE, only_versions=True)
    return sorted([key_of(raw).name async for page in pages for raw in page["items"] or ()])


async def read_day(client: Client, day: str) -> DailyUsageStatus | None:
    try:
        return DailyUsage.model_validate(
            await client.call("GET", DAILY_USAGE.path(name=day))
        ).status
    except ValidationError as error:
        logger.warning("Cannot read DailyUsage %s: %s", day, first_problem(error))
        return None


async def records_since(
    client: Client, moment: float, namespace: str = ""
) -> AsyncIterator[tuple[Key, JobRecordStatus]]:
    """Those of live jobs, and of jobs that ended later. One that ends meanwhile may come twice."""
    for selector in (f"!{names.ENDED_AT}", f"{names.ENDED_AT}>{max(int(moment) - 1, 0)}"):
        async for page in client.pages(JOB_RECORD, namespace, {"labelSelector": selector}):
            for raw in page["items"] or ():
                try:
                    yield key_of(raw), JobRecord.model_validate(raw).status
                except ValidationError as error:
                    logger.warning(
                        "Cannot read JobRecord %s: %s", key_of(raw), first_problem(error)
                    )


async def ended_before(client: Client, moment: float) -> list[Key]:
    """The earliest first: a record's last write is the one that says that its job has ended."""
    params, versions = (
        {"labelSelector": f"{names.ENDED_AT}<{max(int(moment), 0)}"},
        dict[Key, int](),
    )
    async for page in client.pages(JOB_RECORD, params=params, only_versions=True):
        versions |= {
            key_of(raw): int(raw["metadata"]["resourceVersion"]) for raw in page["items"] or ()
        }
    return sorted(versions, key=versions.__getitem__)
