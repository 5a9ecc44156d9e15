"""`piton migrate-settings`: what it carries over from Volcano, and what it leaves out."""

import json

import pytest
import yaml
from click.testing import CliRunner

from piton.cli.configuration import load_settings
from piton.cli.main import main

LEVELS = {"default": {"level1": {"label": "rack", "reservedNode": 1}}}
PARAMS = {
    "grace-over-time": "600",
    "presetVirtualDevice": "true",
    "nslb-version": "2.0",
    "reserve-nodes": "0",
    "shared-tor-num": "7",
    "forceEnqueue": "true",
    "resource-level-config": json.dumps(LEVELS),
}


def migrate(text):
    return CliRunner().invoke(main, ["migrate-settings", "-"], input=text)


@pytest.mark.parametrize("wrapped", [False, True])
def test_the_values_keep_what_volcano_did_and_name_what_is_left_out(wrapped, tmp_path):
    entries = [{"name": "init-params", "arguments": PARAMS}]
    text = yaml.safe_dump({"actions": "enqueue, allocate, reclaim", "configurations": entries})
    result = migrate(
        yaml.safe_dump({"data": {"volcano-scheduler.conf": text}}) if wrapped else text
    )
    values = yaml.safe_load(result.stdout)["settings"]
    assert values == {
        "defaultSubHealthyStrategy": "ignore",
        "graceOverTime": 600,
        "nslbVersion": "2.0",
        "preemption": True,
        "preferPreviousNode": False,
        "presetVirtualDevice": True,
        "resourceLevelConfig": LEVELS,
        "useClusterInfoManager": "auto",
    }
    assert "Left out forceEnqueue: queue limits always apply" in result.stderr
    assert "Left out shared-tor-num" in result.stderr
    (config := tmp_path / "settings.yaml").write_text(yaml.safe_dump(values))
    assert load_settings(config, {}).grace_over_time == 600


def test_a_reserve_of_a_whole_super_pod_is_the_default():
    entries = [{"name": "init-params", "arguments": {"super-pod-size": 8, "reserve-nodes": 8}}]
    result = migrate(yaml.safe_dump({"configurations": entries}))
    assert ("reserveNodes" in result.stdout, "reserve-nodes" in result.stderr) == (False, True)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("{", "is not YAML"),
        ("[]", "no configurations entry"),
        ("configurations: 5", "no configurations entry"),
        ("a: 2020-13-45", "is not YAML"),
    ],
)
def test_a_wrong_file_is_refused(text, why):
    result = migrate(text)
    assert (result.exit_code, why in result.stderr) == (1, True)


def test_an_item_that_only_mentions_the_configuration_is_passed_over():
    entries = [{"name": "init-params", "arguments": PARAMS}]
    right = {"data": {"volcano-scheduler.conf": yaml.safe_dump({"configurations": entries})}}
    mention = {"data": {"notes": "see volcano-scheduler.conf"}}
    assert "graceOverTime: 600" in migrate(yaml.safe_dump({"items": [mention, right]})).stdout
