"""`piton run`: where settings come from, and what it says when it cannot start."""

import logging
import subprocess
import sys

import pytest
from click.testing import CliRunner

from piton.cli.configuration import load_settings
from piton.cli.logs import TextFormatter
from piton.cli.main import main


def test_a_flag_beats_the_environment_and_that_beats_the_file(tmp_path, monkeypatch):
    config = tmp_path / "settings.yaml"
    config.write_text("nodeLostSeconds: 1\ngraceOverTime: 11\nresyncSeconds: 21\n", "utf-16")
    monkeypatch.setenv("PITON_GRACE_OVER_TIME", "12")
    monkeypatch.setenv("PITON_RESYNC_SECONDS", "22")
    loaded = load_settings(config, {"resync_seconds": "23", "node_lost_seconds": None})
    assert (loaded.node_lost_seconds, loaded.grace_over_time, loaded.resync_seconds) == (1, 12, 23)


@pytest.mark.parametrize(
    ("args", "config", "said"),
    [
        (
            ["--grace-over-time", "1"],
            "",
            "graceOverTime (--grace-over-time, PITON_GRACE_OVER_TIME)",
        ),
        (["--force-enqueue"], "", "queue limits always apply"),
        ([], "self-maintain-available-card: true", "free chips are always derived"),
        ([], "nodeLostSecond: 5", "Did you mean nodeLostSeconds?"),
        ([], "- a list", "must be a map"),
        ([], "a: [", "is not YAML"),
    ],
)
def test_bad_settings_are_refused_by_name(tmp_path, args, config, said):
    (path := tmp_path / "settings.yaml").write_text(config)
    result = CliRunner().invoke(main, ["run", "--config", str(path), *args])
    assert (result.exit_code, len(result.output.splitlines())) == (1, 1)
    assert said in result.output


def test_no_cluster_is_one_line(tmp_path):
    env = {"KUBECONFIG": str(tmp_path / "none")}
    command = [sys.executable, "-m", "piton", "run"]
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert env["KUBECONFIG"] in result.stderr


def test_a_jobs_text_cannot_forge_a_log_line():
    record = logging.LogRecord("RM", logging.INFO, "", 0, "%s", ("a\nb\x1b[2J",), None)
    assert TextFormatter().format(record).endswith(r"RM: a\nb\x1b[2J")
