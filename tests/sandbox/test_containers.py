"""The parts of process mode that need no cluster."""

import asyncio
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from piton_sandbox import container_init
from piton_sandbox.api import Json
from piton_sandbox.invocation import MissingConfigError, environment, expanded, remounted
from piton_sandbox.pod_process import Invocation, PodProcess
from piton_sandbox.volumes import files_of, swap_in

MOUNTS = {"/data": "/real/a", "/data/deep/": "/real/b", "/real": "/other"}
PATHS = {
    "the mount itself": ("/data", "/real/a"),
    "the deepest mount": ("/data/deep/x", "/real/b/x"),
    "inside a script": (
        "cat /data/x >'/data/y' --to=/data",
        "cat /real/a/x >'/real/a/y' --to=/real/a",
    ),
    "a longer name": ("/database /data.old", "/database /data.old"),
    "the middle of a path": ("/var/data ./data http://data", "/var/data ./data http://data"),
}


@pytest.mark.parametrize(("text", "want"), PATHS.values(), ids=PATHS)
def test_mount_paths_are_rewritten(text: str, want: str) -> None:
    assert remounted(text, MOUNTS) == want


@pytest.mark.parametrize(
    ("text", "want"), [("$(A)$(A)", "11"), ("$$(A)", "$(A)"), ("$(B) $A", "$(B) $A")]
)
def test_variables_are_expanded(text: str, want: str) -> None:
    assert expanded(text, {"A": "1"}) == want


SOURCES = {
    "annotation": ({"fieldRef": {"fieldPath": "metadata.annotations['a.b/c']"}}, "noted"),
    "absent label": ({"fieldRef": {"fieldPath": "metadata.labels['x']"}}, ""),
    "addresses": ({"fieldRef": {"fieldPath": "status.podIPs"}}, "127.0.0.9"),
    "cpu rounds up": ({"resourceFieldRef": {"resource": "limits.cpu", "divisor": "0"}}, "2"),
    "no limit": ({"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Gi"}}, "1024"),
    "key": ({"configMapKeyRef": {"name": "map", "key": "k"}}, "v"),
    "optional key": ({"configMapKeyRef": {"name": "no", "key": "k", "optional": True}}, None),
}


@pytest.mark.parametrize(("source", "want"), SOURCES.values(), ids=SOURCES)
def test_values_from(source: Json, want: str | None) -> None:
    pod = {"metadata": {"annotations": {"a.b/c": "noted"}}, "status": {"podIP": "127.0.0.9"}}
    container = {
        "env": [{"name": "X", "valueFrom": source}],
        "resources": {"limits": {"cpu": "1500m"}},
    }
    assert environment(pod, container, {"map": {"data": {"k": "v"}}}).get("X") == want


def test_config_map_files_change_together(tmp_path: Path) -> None:
    swap_in(tmp_path, files_of({}, {"data": {"a": "1", "b": "1"}}))
    old = (tmp_path / "a").resolve()
    source = {"name": "map", "items": [{"key": "a", "path": "a"}, {"key": "c", "path": "d/c"}]}
    swap_in(tmp_path, files_of(source, {"data": {"a": "2"}, "binaryData": {"c": "Mw=="}}))
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["a", "d"]
    assert [path.read_text() for path in (old, tmp_path / "a", tmp_path / "d/c")] == ["1", "2", "3"]
    with pytest.raises(MissingConfigError, match="c in map"):
        files_of(source, {"data": {"a": "2"}})


# The scripts of each step -> exit code, output
RUNS = {
    "steps run in turn": ([["echo a"], ["echo b; exit 3"]], 3, "a\nb\n"),
    "a failed init container is the end": ([["exit 4"], ["echo b"]], 4, ""),
    "any container fails the pod": ([["true", "exit 5"]], 5, ""),
    "a signal": ([["kill -9 $$"]], 137, ""),
}


@pytest.mark.parametrize(("steps", "code", "output"), RUNS.values(), ids=RUNS)
async def test_exit_codes(steps: list[list[str]], code: int, output: str, tmp_path: Path) -> None:
    run = [[Invocation(["/bin/sh", "-c", script], {}, "/") for script in step] for step in steps]
    assert await asyncio.wait_for(PodProcess(run, tmp_path / "log").exit_code, 20) == code
    assert (tmp_path / "log").read_text() == output


@pytest.mark.parametrize(("program", "directory"), [("missing", "/"), ("/bin/sh", "/missing")])
async def test_a_start_error_is_logged(program: str, directory: str, tmp_path: Path) -> None:
    process = PodProcess([[Invocation([program], {}, directory)]], tmp_path / "log")
    assert await asyncio.wait_for(process.exit_code, 20) == 128
    assert "missing" in (tmp_path / "log").read_text()


def test_even_a_daemon_dies_with_a_killed_sandbox() -> None:
    owner = (
        "import os, subprocess, sys; "
        "subprocess.run([sys.executable, '-I', sys.argv[1], str(os.getpid()), *sys.argv[2:]])"
    )
    script = "(setsid sh -c 'echo $$; exec sleep 60' &); sleep 60"
    command = [sys.executable, "-P", "-c", owner, container_init.__file__, "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as sandbox:
        assert sandbox.stdout
        daemon = psutil.Process(int(sandbox.stdout.readline()))
        sandbox.kill()
        daemon.wait(20)
