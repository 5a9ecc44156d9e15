"""What release 0.1.0 stored keeps opening, and the names that programs call it by stay."""

import json
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

from piton.api import resources
from piton.api.gang import GangStatus
from piton.cluster.actions import Action
from piton.controllers.gangs import GangController
from tests.simulation.world import START, World
from tests.support.objects import ROOT

# All that was stored when a chip under a worker had failed, and the old pods were still exiting.
RESTART = Path(__file__).with_name("released") / "restart-0.1.0.jsonl"
STORED = [json.loads(line) for line in RESTART.read_text().splitlines()]


def is_within(old, new):
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def test_a_gang_of_the_first_release_opens_whole():
    (status,) = (raw["status"] for raw in STORED if raw["kind"] == "Gang")
    assert status["phase"] == "Stopping"
    assert is_within(status, GangStatus.model_validate(status).to_wire())


def test_a_restart_that_the_first_release_began_is_finished_and_counted_once():
    world, by_kind = World(), {each.kind: each for each in resources.WATCHED}
    world.load([(by_kind[raw["kind"]], raw) for raw in STORED], now=START + 33)
    world.wait(60)
    assert (world.state(), world.nodes()) == ("Running", ["n0", "n2"])
    assert world.remedies() == [("CardUnhealthy", "RestartJob")]
    assert (world.gang()["attempt"], world.gang()["restarts"]) == (1, 1)
    assert world.table()["status"] == "completed"


def test_the_entry_points_stay():
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    assert scripts == {
        "piton": "piton.cli.main:main",
        "kubectl-piton": "piton.cli.main:as_plugin",
        "kubectl_complete-piton": "piton.cli.main:complete_for_kubectl",
        "piton-sandbox": "piton_sandbox.cli:main",
    }
    for module, _, name in (each.partition(":") for each in scripts.values()):
        assert callable(getattr(import_module(module), name))


def test_the_command_starts_without_kopf():
    program = "import sys, piton.cli.main; sys.exit('kopf' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_python_names_that_show_in_the_output_stay():
    assert GangController.component == "RM"
    verbs = {each.__name__ for each in Action.__args__}
    assert verbs >= {"Create", "Replace", "Patch", "Delete", "Bind", "WriteTable"}
    schema = json.loads((ROOT / "docs" / "output.schema.json").read_text())
    assert set(schema["$defs"]) >= {
        *("Account", "Act", "Change", "Chip", "ChipMap", "Diagnosis", "Doing", "Explanation"),
        *("Finding", "IncidentCost", "JobReview", "JobState", "Landing", "NodeChips"),
        *("NodeVerdict", "Outcome", "Outlook", "Queues", "Remedy", "Responses", "Result"),
        *("Review", "Reviews", "RoleOutlook", "Severity", "Span", "Step", "Timeline", "Trials"),
        *("Waiter", "Waits"),
    }
