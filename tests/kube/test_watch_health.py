"""An outage stops work for as long as it lasts, and a silent watch is still noticed."""

from types import SimpleNamespace

import pytest

from piton.api.resources import POD
from piton.kube import watch_health
from piton.kube.sources import Source
from piton.kube.watch_health import WATCH_SECONDS, WatchHealth

SOURCE = Source(POD)


class IdleWatch:
    """A watch with no events, and the reflector that looks at it every second."""

    def __init__(self):
        self.now, self._stream = 1000, None

    def start(self):
        self.health = WatchHealth([SOURCE], lambda: None)
        self.open()

    def open(self):
        self._stream = SimpleNamespace(total_bytes=0, is_eof=bool, exception=lambda: None)
        self.health.opened(SOURCE, self._stream)

    def end(self):
        self._stream.is_eof = lambda: True
        self.health.silent()

    def cut(self):
        self._stream.exception = ConnectionError
        self.health.silent()

    def seconds_behind(self, seconds):
        behind = 0
        for _ in range(seconds):
            self.now += 1
            for source in self.health.due_for_list():
                self.health.listed(source, self.now)
            behind += bool(self.health.behind())
        return behind


@pytest.fixture
def watch(monkeypatch):
    watch = IdleWatch()
    monkeypatch.setattr(watch_health, "time", SimpleNamespace(monotonic=lambda: watch.now))
    watch.start()
    return watch


@pytest.mark.parametrize("outage", [1, 9, 20, 60])
def test_work_goes_on_once_a_refused_watch_is_back(watch, outage):
    watch.seconds_behind(WATCH_SECONDS - 1)
    watch.cut()
    watch.health.broken(SOURCE)
    assert watch.seconds_behind(outage) == outage
    watch.open()
    assert watch.seconds_behind(WATCH_SECONDS) == 0


@pytest.mark.parametrize(("stall", "is_listed"), [(1, False), (9, False), (20, True), (60, True)])
def test_work_goes_on_once_a_stalled_watch_opens(watch, stall, is_listed):
    watch.seconds_behind(WATCH_SECONDS)
    watch.end()
    watch.seconds_behind(stall)
    watch.open()
    assert bool(watch.health.behind()) == is_listed
    assert watch.seconds_behind(WATCH_SECONDS) == 0


def test_silence_does_not_add_up_over_outages(watch):
    for _ in range(4):
        assert watch.seconds_behind(WATCH_SECONDS - 1) == 0
        watch.cut()
        watch.health.broken(SOURCE)
        watch.seconds_behind(2)
        watch.open()


def test_work_goes_on_after_a_stall_that_outlasts_one_watch(watch):
    watch.seconds_behind(15)
    watch.cut()
    watch.seconds_behind(5)
    watch.open()
    assert watch.seconds_behind(WATCH_SECONDS) == 0


def test_watches_that_open_and_never_end_are_silent_after_25_seconds(watch):
    assert watch.seconds_behind(15) == 0
    watch.cut()
    watch.open()
    assert watch.seconds_behind(10) == 0
    assert watch.seconds_behind(5) == 5
