"""The run's time, and the part of it in which the operator could hear of a change."""

import asyncio
import time
from contextlib import contextmanager, suppress

# The longest back-off of a watch, and a list after it.
RECONNECT_SECONDS = 5


class ClearClock:
    """It stands while connections are disturbed: a fault that cannot be heard of is not known."""

    def __init__(self):
        self.stops = []

    @contextmanager
    def stopped(self):
        began = time.monotonic()
        try:
            yield
        finally:
            self.stops.append((began, time.monotonic() + RECONNECT_SECONDS))

    def at(self, moment):
        stood = counted_until = 0
        for began, ended in sorted(self.stops):
            stood += max(0, min(ended, moment) - max(began, counted_until))
            counted_until = max(counted_until, ended)
        return moment - stood


async def sleep_unless(seconds, event):
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
