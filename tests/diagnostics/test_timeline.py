"""`piton timeline`, on simulated jobs whose times are known."""

from html.parser import HTMLParser
from itertools import pairwise

import pytest

from piton.api.resources import GANG
from piton.cli.text.timeline import show
from piton.cli.timeline_page import page
from piton.diagnostics.timeline import timeline_of
from tests.simulation.diagnosing import about, shown
from tests.simulation.teams import Shared
from tests.support.objects import FORCE, GRACE, chip_fault


def checked_timeline(world):
    answer = about(timeline_of, world)
    assert all(a.ended_at == b.began_at for a, b in pairwise(answer.spans))
    assert answer.spans[0].began_at == answer.began_at
    assert answer.spans[-1].ended_at == answer.ended_at
    shown(show, answer)
    return answer


def life(answer):
    return [(each.doing, round(each.seconds)) for each in answer.spans]


def recovered():
    """The job waits 100 s and runs 600. Stopping takes 30 s, finding room 200, and starting 10."""
    world = Shared(2, preemption=False).add("first", "x", 2).add("train", "x", 2, labels=GRACE)
    world.skip(100).finish("first").skip(600)
    world.slow_to_stop.add("train-master-0")
    world.break_chip("n1", 3)
    world.wait(230)
    world.slow_to_stop.clear()
    world.plugins_paused = True
    world.report("n1")
    world.wait(10).plugins_paused = False
    return world.settle().skip(160)


def test_each_phase_has_its_time_and_the_figures_follow():
    answer = checked_timeline(recovered())
    phases = [("stopping", 30), ("placing", 200), ("starting", 10)]
    assert life(answer) == [("waiting", 100), ("running", 600), *phases, ("running", 160)]
    (incident,) = answer.incidents
    assert (list(incident.seconds.items()), incident.code) == (phases, "80E01801")
    assert answer.chip_hours_lost == pytest.approx(16 * 240 / 3600, abs=1e-3)
    assert (answer.first_wait_seconds, answer.running_share) == (100, 0.76)


def test_a_recovery_that_is_under_way_counts_up_to_now():
    world = Shared(2).add("train", "x", 2, labels=GRACE).skip(100)
    world.break_chip("n1", 3)
    answer = checked_timeline(world.wait(50))
    assert life(answer) == [("running", 100), ("placing", 50)]
    assert "0.22 chip-hours lost so far" in " ".join(shown(show, answer).split())


def test_suspension_is_not_held_against_it_and_the_end_stops_the_clock():
    world = Shared(2).add("train", "x").skip(100)
    world.edit({"spec": {"runPolicy": {"suspend": True}}}).skip(500)
    world.edit({"spec": {"runPolicy": {"suspend": False}}}).skip(50).finish("train").skip(800)
    answer = checked_timeline(world)
    assert life(answer) == [("running", 100), ("suspended", 500), ("running", 50)]
    assert (answer.state, answer.running_share) == ("Succeeded", 1)


def test_no_suspension_is_held_against_it_however_old():
    world = Shared(2).submit(run_policy={"suspend": True})
    for _ in range(20):
        world.skip(500).edit({"spec": {"runPolicy": {"suspend": False}}})
        world.skip(100).edit({"spec": {"runPolicy": {"suspend": True}}})
        answer = checked_timeline(world)
        assert (answer.running_share, answer.first_wait_seconds) == (1, 0)


def test_no_second_is_charged_to_two_incidents():
    world = Shared(5).add("train", "x", 3, labels=FORCE | {"pod-rescheduling": "on"}).skip(100)
    nodes, world.plugins_paused = world.nodes(), True
    world.break_chip(nodes[1], 0)
    world.wait(5).set_ready(nodes[2], False)
    world.wait(30).plugins_paused = False
    answer = checked_timeline(world.settle().wait(20))
    halted = sum(seconds for doing, seconds in life(answer) if doing != "running")
    assert answer.incident_count == 2
    assert answer.chip_hours_lost == pytest.approx(24 * halted / 3600, abs=1e-3)


def test_the_totals_outlast_the_records():
    world = Shared(1, quarantine_faults=0).add("train", "x", labels=GRACE)
    for _ in range(30):
        world.skip(90).break_chip("n0", 0)
        world.wait(10).report("n0")
        world.settle()
    answer = checked_timeline(world)
    assert (answer.incident_count, len(answer.incidents)) == (30, 20)
    assert (answer.running_seconds, answer.running_share) == (2700, 0.9)
    assert answer.chip_hours_lost == pytest.approx(30 * 80 / 3600, abs=1e-3)
    assert answer.spans[0].doing == "forgotten"


def test_without_its_gang_it_gives_no_figures():
    answer = about(timeline_of, recovered(), hidden=[GANG])
    assert (answer.state, answer.chip_hours_lost) == ("Running", None)
    assert "You may not list gangs." in shown(show, answer)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.names, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.names |= {tag, *dict(attrs)}

    def handle_data(self, data):
        self.text += data


def test_text_from_the_cluster_stays_text_in_the_page():
    code = '"><script src=x></script><img onerror=alert(1)>'
    world = Shared(2).add("train", "x", labels=GRACE).skip(10)
    world.report("n0", unhealthy=[0], faults=[chip_fault(0, code=code)])
    parsed = Page(page(checked_timeline(world.settle().skip(10))))
    assert code in parsed.text
    assert not parsed.names & {"script", "img", "link", "src", "onerror"}
