"""The run's clock and its measures of memory and chip time, on made-up figures."""

import pytest

from tests.chaos.clock import ClearClock
from tests.chaos.memory import Memory
from tests.chaos.usage import watched_seconds
from tests.support.atlas import share_labels
from tests.support.promises import Change


@pytest.mark.parametrize(("moment", "want"), [(5, 5), (12, 10), (25, 10), (30, 15), (50, 30)])
def test_the_clock_stands_once_for_stops_that_overlap(moment, want):
    clock = ClearClock()
    clock.stops = [(40, 45), (10, 20), (12, 14), (15, 25)]

    assert clock.at(moment) == want


TERMS = {
    "level": (lambda _: 100, True),
    "warming up": (lambda second: min(70 + second, 100), True),
    "one late spike": (lambda second: 150 if second == 230 else 100, True),
    "leaking 2 MiB a minute": (lambda second: 100 + second / 30, False),
}


@pytest.mark.parametrize(("mib_at", "is_flat"), TERMS.values(), ids=TERMS)
def test_the_longest_term_is_judged(mib_at, is_flat):
    memory = Memory()
    memory.samples = {1: [50, 500], 2: [mib_at(second) for second in range(240)]}

    assert memory.trend().is_flat == is_flat


@pytest.mark.parametrize(("share", "want"), [({}, 8), (share_labels(25), 2)])
def test_a_share_counts_as_its_fraction(share, want):
    marks = {"huawei.com/AscendReal": "npu-9"} | share
    meta = {"namespace": "default", "uid": "a", "annotations": marks}
    pod = {"metadata": meta, "spec": {"nodeName": "n0"}}

    assert watched_seconds([Change("Pod", False, pod, 0), Change("Pod", True, pod, 8)]) == want
