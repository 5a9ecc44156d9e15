"""A container's log, and how a query reads it, with no cluster."""

import pytest

from piton_sandbox import container_log
from piton_sandbox.container_log import MAX_LINE_BYTES, ROTATE_LINES, ContainerLog
from piton_sandbox.log_query import LogQuery


class Clock:
    seconds = 100.0

    def time_ns(self) -> int:
        return round(self.seconds * 1e9)


@pytest.fixture
def clock(monkeypatch: pytest.MonkeyPatch) -> Clock:
    clock = Clock()
    monkeypatch.setattr(container_log, "time", clock)
    return clock


def text(log: ContainerLog, **options: str) -> str:
    query = LogQuery.parse(options)
    return query.render(log.read(query.tail)[0]).decode()


QUERIES = {
    "everything": ({}, "step 1\nstep 2\nsaving\nstep 3\n"),
    "no lines": ({"tailLines": "0"}, ""),
    "the limit keeps the start of the tail": ({"tailLines": "2", "limitBytes": "9"}, "saving\nst"),
    "the limit counts timestamps": (
        {"tailLines": "1", "timestamps": "true", "limitBytes": "33"},
        "1970-01-01T00:01:43.000000000Z st",
    ),
    "since includes its own instant": (
        {"sinceTime": "1970-01-01T00:01:42Z"},
        "step 2\nsaving\nstep 3\n",
    ),
}


@pytest.mark.parametrize(("options", "want"), QUERIES.values(), ids=QUERIES)
def test_queries(clock: Clock, options: dict[str, str], want: str) -> None:
    log = ContainerLog()
    log.print_steps(1)
    clock.seconds += 2.5
    log.write(b"saving\n")
    clock.seconds += 1
    assert text(log, **options) == want


def test_steps_pause_and_resume(clock: Clock) -> None:
    log = ContainerLog()
    for every in (0.5, 0, 1):
        log.print_steps(every)
        clock.seconds += 1
    log.close()
    clock.seconds += 5
    assert [line.unix_ns / 1e9 for line in log.read()[0]] == [100.5, 101, 103]
    assert text(log, tailLines="1") == "step 3\n"


def test_an_unfinished_line_shows_only_when_long_or_last() -> None:
    log = ContainerLog()
    log.write(b"10%\r")
    assert text(log) == ""
    log.write(b"." * MAX_LINE_BYTES)
    assert len(text(log)) == MAX_LINE_BYTES
    log.close()
    assert text(log, timestamps="true").count("Z ") == 1
    assert text(log, tailLines="1") == "...."


def test_rotation_leaves_only_the_newest_file(clock: Clock) -> None:
    log = ContainerLog()
    log.print_steps(1)
    clock.seconds += 1000 * ROTATE_LINES
    assert text(log) == ""
    clock.seconds += 1
    assert text(log) == f"step {1000 * ROTATE_LINES + 1}\n"
    log.write(b"x" * (container_log.ROTATE_BYTES + 1) + b"\n")
    assert text(log) == "x\n"
