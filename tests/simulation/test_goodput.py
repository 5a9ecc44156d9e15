"""The goodput benchmark's model, on a small job."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest

from benchmarks.goodput import study
from benchmarks.goodput.assumptions import DAY, Assumptions
from benchmarks.goodput.chart import chart
from benchmarks.goodput.incidents import Incident, Kind, make_incidents
from benchmarks.goodput.outcome import Count, Use
from benchmarks.goodput.piton_cluster import PitonCluster
from benchmarks.goodput.plain_cluster import PlainCluster
from benchmarks.goodput.replay import Replay
from benchmarks.goodput.tables import main_table, variant_table
from benchmarks.goodput.targets import targets_of

SMALL = Assumptions(days=0.3, job_nodes=6, recurrence_seconds=300, repair_hours=2, check_finds=1)
ONE_OF_EACH = [Incident(1500 * n, kind, n % 6, n) for n, kind in enumerate(Kind, start=1)]


def replayed(incidents, given=SMALL, *, features=True, **options):
    cluster = PitonCluster(given, hangs=features, nodes=features, **options)
    return Replay(given, cluster, incidents).run()


def test_a_crash_costs_a_restart_a_start_up_and_the_work_since_the_checkpoint():
    lost = replayed([Incident(1830 + 500, Kind.OTHER_CRASH, 1, 0)]).seconds
    assert lost[Use.RESTART] == 2 * SMALL.piton_seconds
    assert (lost[Use.START_UP], lost[Use.REDONE], lost[Use.DETECT]) == (2 * 210, 500, 0)


@pytest.mark.parametrize(("features", "least", "most"), [(True, 580, 720), (False, 1836, 1836)])
def test_a_hang_ends_by_the_verdict_or_the_timeout(features, least, most):
    outcome = replayed([Incident(1000, Kind.OTHER_HANG, 1, 0)], features=features)
    assert least <= outcome.seconds[Use.DETECT] <= most


@pytest.mark.parametrize(("finds", "by"), [(1, Count.BY_CHECK), (0, Count.BY_PERSON)])
def test_a_person_finds_the_node_that_the_check_misses(finds, by):
    given = replace(SMALL, check_finds=finds)
    counts = replayed([Incident(1000, Kind.BAD_NODE_CRASH, 1, 0)], given).counts
    assert counts[by] == counts[Count.BY_CHECK] + counts[Count.BY_PERSON] == 1


def test_every_second_is_counted_once_and_skipping_looks_changes_nothing():
    outcome = replayed(ONE_OF_EACH)
    assert outcome.seconds.total() == pytest.approx(SMALL.days * DAY)
    assert outcome == replayed(ONE_OF_EACH, skips_looks=False)


def test_the_plain_model_agrees_with_piton_without_the_features():
    plain = Replay(SMALL, PlainCluster(SMALL, SMALL.piton_seconds), ONE_OF_EACH).run()
    real = replayed(ONE_OF_EACH, features=False)
    assert plain.counts == real.counts
    assert plain.effective == pytest.approx(real.effective, abs=0.005)


def test_a_study_is_reported_and_a_good_node_out_fails_it():
    given = replace(SMALL, days=0.1, incident_hours=0.5)
    assert make_incidents(given, 0)
    made = study.make_study(given, [0], [0])
    assert all(line.endswith("|") for line in (*main_table(made), *variant_table(made)))
    ElementTree.fromstring(chart(made, given.days))
    assert all(each.holds for each in targets_of(made) if each.is_required)
    made.quiet.counts[Count.GOOD_OUT] += 1
    assert not all(each.holds for each in targets_of(made) if each.is_required)
