"""What the operator's event loop may and may not put in the log."""

import asyncio
import logging
from contextlib import asynccontextmanager

from piton.cli.logs import TextFormatter
from piton.handlers.kopf_adapter import log_loop_error


@asynccontextmanager
async def streaming(ends_slowly):
    try:
        yield
    finally:
        if ends_slowly:
            await asyncio.sleep(0)


async def watch(ends_slowly):
    async with streaming(ends_slowly):
        yield


async def watch_with_a_bug():
    try:
        yield
    finally:
        raise RuntimeError("a bug")


async def test_abandoned_watches_end_in_silence_and_a_bug_does_not(caplog):
    # Many, because the order in which they are closed is chance.
    watches = [watch_with_a_bug(), *(watch(n % 2) for n in range(200))]

    async def abandon():
        asyncio.get_running_loop().set_exception_handler(log_loop_error)
        for each in watches:
            await anext(each)

    await asyncio.to_thread(asyncio.run, abandon())

    assert [str(each.exc_info[1]) for each in caplog.records] == ["a bug"]


def test_users_text_can_neither_forge_a_record_nor_reorder_one():
    text = "a\n2026-01-01 ERROR \x1b[2J\u202e"
    failure = ValueError, ValueError(text), None
    record = logging.LogRecord("piton", logging.ERROR, "", 0, "Queue %s", (text,), failure)
    first, *traceback = TextFormatter().format(record).splitlines()
    assert first.endswith(r"Queue a\n2026-01-01 ERROR \x1b[2J\u202e")
    assert traceback == ["  ValueError: a", r"  2026-01-01 ERROR \x1b[2J\u202e"]
