"""The `piton` command as a program: files, exit status, terminals, completion, and no cluster."""

import os
import pty
import socket
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner

from piton.cli.completion import for_kubectl
from piton.cli.main import main
from piton.kube.credentials import Target, load_credentials
from tests.support.command import environment, run
from tests.support.objects import ROOT

EXAMPLE = ROOT / "examples" / "pytorch.yaml"
BAD = EXAMPLE.read_text().replace("framework: pytorch", 'framework: "\\e[2J"')


def piton(*args, **options):
    return CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False, **options)


def words(result):
    return " ".join(result.output.split())


def test_the_examples_pass_without_a_warning():
    result = piton("check", ROOT / "examples")
    assert result.exit_code == 0
    assert "1 Deployment, 2 Queues in 10 files: 0 errors, 0 warnings." in words(result)


def test_a_bad_file_does_not_stop_the_others(tmp_path):
    (tmp_path / "bad.yml").write_text(BAD)
    (tmp_path / ".hidden.yaml").write_text("[")
    result = piton("check", tmp_path, tmp_path / "none.yaml", "-", input=EXAMPLE.read_text())
    assert result.exit_code == 1
    assert f'{tmp_path}/bad.yml:7: error: InvalidLabel: "\\x1b[2J" cannot be' in words(result)
    assert "none.yaml:1: error: Unreadable: It cannot be read" in words(result)
    assert "<stdin>:2: job resnet" in result.output
    assert "2 AscendJobs in 3 files: 2 errors" in result.output


@pytest.mark.parametrize("output", ["json", "yaml"])
def test_output_for_programs_also_with_the_flag_in_front(output):
    (file,) = yaml.safe_load(piton("-o", output, "check", EXAMPLE).output)["files"]
    assert file["jobs"][0]["outlook"]["devices"] == 16


def test_an_empty_pipe_does_not_pass():
    result = piton("check", "-", input="")
    assert (result.exit_code, "no object" in result.output) == (1, True)


def test_check_follows_the_settings(tmp_path):
    (config := tmp_path / "settings.yaml").write_text("defaultSubHealthyStrategy: ignore")
    assert "It stays" in piton("check", "--config", config, EXAMPLE).output


@pytest.mark.parametrize("args", [["--help"], ["check", str(EXAMPLE)]], ids=["help", "check"])
async def test_kopf_is_not_imported(args):
    result = await run(sys.executable, "-X", "importtime", "-m", "piton", *args)
    assert (result.status, "piton.cli.main" in result.err, "kopf" in result.err) == (0, True, False)


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(variables, coloured):
    ours, theirs = pty.openpty()
    env = environment(TERM="xterm", NO_COLOR="") | variables
    subprocess.run(["piton", "check", EXAMPLE], stdout=theirs, env=env, check=True)
    assert (b"\x1b[" in os.read(ours, 4096)) == coloured
    os.close(ours)
    os.close(theirs)


def kubeconfig(path, server="https://127.0.0.1:1", name="only", **context):
    written = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, **context}}],
        "clusters": [{"name": name, "cluster": {"server": server}}],
        "users": [{"name": name, "user": {"token": "t"}}],
    }
    path.write_text(yaml.safe_dump(written))
    return str(path)


@pytest.mark.parametrize(
    "command", ["explain x", "nodes", "queues", "timeline x", "doctor", "release n", "wait x"]
)
def test_no_cluster_is_one_line(command, tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        port = not_listening.getsockname()[1]
        path = kubeconfig(tmp_path / "config", f"https://127.0.0.1:{port}")
        (tmp_path / "empty").touch()
        for flags, said in [
            ([path], "cannot reach the cluster"),
            ([path, "--context", "other"], "is not usable"),
            ([tmp_path / "empty"], "is not usable"),
            ([tmp_path / "none"], "does not exist"),
        ]:
            result = piton(*command.split(), "--kubeconfig", *flags)
            assert (result.exit_code, result.output.count("\n")) == (1, 1)
            assert said in result.output


async def test_of_several_kubeconfigs_the_first_chooses_the_context(tmp_path, monkeypatch):
    paths = [kubeconfig(tmp_path / name, name=name, namespace=name) for name in ("one", "two")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(paths))
    assert (await load_credentials(Target())).namespace == "one"
    assert (await load_credentials(Target(context="two"))).namespace == "two"


async def test_completion():
    script = "source <(piton completion bash); COMP_WORDS=(piton ti); COMP_CWORD=1"
    result = await run("bash", "-c", f"{script}; _piton_completion piton; echo $COMPREPLY")
    assert result.out == "timeline\n"
    assert for_kubectl(main, ["nodes", "-o", "j"]) == ["json", ":4"]
    assert for_kubectl(main, ["check", ""]) == [":0"]
