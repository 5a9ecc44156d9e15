"""A dry run: it watches, holds no Lease, and logs what a leader would do. It has no writer."""

import asyncio
import logging
import time

from piton.cluster.cache.cluster_cache import ClusterCache
from piton.controllers.reflector import Reflector
from piton.reconcile.forecast import Forecast, forecasts

logger = logging.getLogger(__name__)

_PERIOD_SECONDS = 1
_REST_PER_SECOND_OF_WORK = 3


async def run_dry(cache: ClusterCache, reflector: Reflector) -> None:
    async with asyncio.TaskGroup() as tasks:
        await reflector.is_current.wait()
        cache.epochs.begin(time.time())
        tasks.create_task(reflector.keep_time())
        logger.info(
            "Dry run, so nothing is written: %d nodes, %d jobs", len(cache.nodes), len(cache.jobs)
        )
        logged: dict[str, Forecast] = {}
        while await reflector.is_current.wait():
            await reflector.read_config_maps()
            began = time.monotonic()
            logged = _log_new_forecasts(cache, logged)
            spent = time.monotonic() - began
            await asyncio.sleep(max(_PERIOD_SECONDS, spent * _REST_PER_SECOND_OF_WORK))


def _log_new_forecasts(cache: ClusterCache, logged: dict[str, Forecast]) -> dict[str, Forecast]:
    try:
        latest = forecasts(cache, time.time())
    except Exception:
        logger.exception("Could not work out what Piton would do")
        return logged
    for job, forecast in latest.items():
        if logged.get(job) != forecast:
            level = logging.WARNING if forecast.disturbs else logging.INFO
            logger.log(level, "%s: %s", job, forecast.text, extra={"job": job})
    if (tally := _tally(latest)) != _tally(logged):
        logger.info("Piton would write for %d jobs, and disturb %d of them", *tally)
    return latest


def _tally(by_job: dict[str, Forecast]) -> tuple[int, int]:
    return len(by_job), sum(each.disturbs for each in by_job.values())
