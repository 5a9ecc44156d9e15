"""Variants are rows: each has one, and no row can leave a question unanswered."""

import pytest

from piton.api.causes import CAUSES, Cause, CauseRow
from piton.api.strategies import STRATEGIES, StrategyRow, SubHealthStrategy
from piton.cluster.hardware.families import FAMILIES, Family, FamilyRow
from piton.cluster.hardware.kinds import KINDS, of_job_labels
from piton.cluster.hardware.vnpu import MODELS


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
        assert any(kind.family is family and kind.accelerator_types for kind in KINDS)
    else:
        assert of_job_labels(family, {})


def test_a_family_has_vnpu_models_if_a_job_can_ask_for_them():
    asked_for = {family for family, row in FAMILIES.items() if row.ring_controllers}
    assert asked_for == {model.family for model in MODELS}
