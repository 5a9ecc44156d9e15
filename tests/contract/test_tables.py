"""Variants are rows: each has one, and no row can leave a question unanswered."""

import pytest

from piton.api.causes import CAUSES, Cause, CauseRow
from piton.api.strategies import STRATEGIES, StrategyRow, SubHealthStrategy
from piton.cluster.hardware.families import FAMILIES, Family, FamilyRow
from piton.cluster.hardware.kinds import KINDS, of_job_labels
from piton.cluster.hardware.vnpu import MODELS
from tests.simulation.world import World
from tests.support.objects import FORCE


@pytest.mark.parametrize(
    ("variants", "table", "row"),
    [
        (Cause, CAUSES, CauseRow),
        (SubHealthStrategy, STRATEGIES, StrategyRow),
        (Family, FAMILIES, FamilyRow),
    ],
)
def test_every_variant_has_a_whole_row(variants, table, row):
    assert set(table) == set(variants)
    assert not row._field_defaults


@pytest.mark.parametrize("family", Family)
def test_a_job_of_any_family_can_get_a_kind(family):
    if FAMILIES[family].node_chooses_kind:
        assert any(kind.family is family and kind.is_of_nodes for kind in KINDS)
    else:
        assert of_job_labels(family, {})


def test_a_family_has_vnpu_models_if_a_job_can_ask_for_them():
    asked_for = {family for family, row in FAMILIES.items() if row.ring_controllers}
    assert asked_for == {model.family for model in MODELS}


@pytest.mark.parametrize("avoids", [False, True])
def test_the_row_alone_decides_whether_a_pod_goes_back_to_its_node(avoids, monkeypatch):
    row = CAUSES[Cause.POD_FAILED]._replace(avoids_node=avoids)
    monkeypatch.setitem(CAUSES, Cause.POD_FAILED, row)
    world = World(3).submit(labels=FORCE | {"fault-retry-times": "3"})
    world.end_pod("train-worker-0", 1)
    assert world.wait(30).nodes() == ["n0", "n2" if avoids else "n1"]


@pytest.mark.parametrize("spends", [False, True])
def test_the_row_alone_decides_whether_a_whole_gangs_restart_is_counted(spends, monkeypatch):
    row = CAUSES[Cause.START_TIMEOUT]._replace(spends_backoff_limit=spends)
    monkeypatch.setitem(CAUSES, Cause.START_TIMEOUT, row)
    world = World(2, start_timeout_seconds=10)
    world.plugins_paused = True
    assert world.submit().wait(15).remedies() == [("StartTimeout", "RestartJob")]
    assert world.gang()["restarts"] == spends
