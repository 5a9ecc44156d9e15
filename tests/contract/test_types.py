"""Mistakes that the types catch: a misspelt status field, and the wrong kind of chip id."""

import pytest
from mypy import api as mypy

from piton.api.gang import Budget
from tests.support.objects import ROOT

PROGRAM = """\
from piton.workloads.gang_info import GangInfo
def change(gang: GangInfo) -> None:
    gang.changed(attempt=1)
    gang.changed(atempt=1)
    gang.changed(attempt="one")
    gang.status.changed(attempt=1)
    gang.status.changed(atempt=1)
from piton.cluster.hardware.chips import logic_names
from piton.cluster.objects.node import Node
def name(node: Node, physical: int) -> None:
    logic_names(node.family, [node.logic_id(physical)])
    logic_names(node.family, [physical])
    node.family.chips([node.logic_id(physical)])
    node.inventory[node.logic_id(physical)]
"""


def test_mypy_finds_each_mistake(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    (program := tmp_path / "program.py").write_text(PROGRAM)
    report, _, _ = mypy.run([str(program)])
    errors = [line for line in report.splitlines() if ": error: " in line]
    assert [line.split(":")[1] for line in errors] == ["4", "5", "7", "12", "13", "14"], report


def test_any_other_model_refuses_one_when_it_runs():
    with pytest.raises(TypeError, match="Budget has no field restat_at"):
        Budget().changed(restat_at=1)
