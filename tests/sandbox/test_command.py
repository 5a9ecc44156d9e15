"""`piton-sandbox` as a user runs it. Above all, it leaves no process behind."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil
import pytest

from piton_sandbox.workspace import Workspace

MAIN = "from piton_sandbox.cli import main; main()"
UP = ("up", "--nodes", "2", "--no-operator")


class Command:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.env = {**os.environ, "PITON_SANDBOX_DIR": str(directory)}

    def start(self, *args: str, main: str = MAIN) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [sys.executable, "-c", main, *args],
            env=self.env,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def succeeds(self, *args: str) -> str:
        process = self.start(*args)
        output, _ = process.communicate()
        assert process.returncode == 0, output
        return output

    def fails(self, *args: str, main: str = MAIN) -> str:
        process = self.start(*args, main=main)
        [line] = process.communicate()[0].splitlines()
        assert process.returncode != 0
        return line

    def family(self) -> list[psutil.Process]:
        """The supervisor and its descendants, by the kernel's account and not the sandbox's."""
        supervisor = psutil.Process(Workspace(self.directory).processes()[0].pid)
        return [supervisor, *supervisor.children(recursive=True)]


@pytest.fixture
def command(tmp_path: Path) -> Iterator[Command]:
    # Longer than a socket's path may be, and awkward for a shell.
    command = Command(tmp_path / ("long name " * 10))
    yield command
    command.succeeds("down")


def read_until(process: subprocess.Popen[str], words: str) -> None:
    assert process.stdout
    assert any(words in line for line in process.stdout)


def survivors(processes: list[psutil.Process]) -> list[psutil.Process]:
    def lives(process: psutil.Process) -> bool:
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(lives, processes))


def test_a_whole_session(command: Command) -> None:
    command.directory.mkdir()
    (command.directory / "notes.txt").write_text("mine")
    started = command.succeeds(*UP, "--clusterd", "--processes")
    exports = [line for line in started.splitlines() if "export " in line]
    family = command.family()
    assert len(family) == 4

    def node() -> str:
        fields = r"{.status.allocatable.huawei\.com/Ascend910} {.status.conditions[3].status}"
        script = "\n".join([*exports, f"kubectl get node npu-1 -o 'jsonpath={fields}'"])
        return subprocess.check_output(["sh", "-ec", script], text=True)

    command.succeeds("fault", "chip", "npu-1", "3")
    command.succeeds("fault", "node", "npu-1")
    assert "hang" in command.succeeds("fault", "silent", "npu-1", "--hang")
    command.succeeds("fault", "machine", "npu-1")
    assert node() == "7 Unknown"
    command.succeeds("heal", "machine", "npu-1")
    assert node() == "7 True"
    command.succeeds("heal", "chip", "npu-1", "3")
    command.succeeds("heal", "node", "npu-1")
    assert node() == "8 True"

    command.succeeds("fault", "switch", "npu-0")
    command.succeeds("fault", "chip", "npu-0", "2", "--public")
    script = "\n".join([*exports, "kubectl get configmaps -A -o yaml"])
    published = subprocess.check_output(["sh", "-ec", script], text=True)
    assert "PublicFault" in published
    assert '"FaultLevel":"Separate"' in published

    assert "already running" in command.fails(*UP)
    assert "npu-0, npu-1" in command.fails("fault", "node", "npu-9")
    assert "0 to 7" in command.fails("fault", "chip", "npu-0", "8")
    assert "SeparateNPU" in command.fails("fault", "chip", "npu-0", "0", "--level", "Bad")

    assert "is down" in command.succeeds("down")
    assert not survivors(family)
    assert [path.name for path in command.directory.iterdir()] == ["notes.txt"]


def test_the_suggested_fault_names_a_chip_that_exists(command: Command) -> None:
    started = command.succeeds(*UP, "--kind", "atlas-350-8", "--slices", "soft")
    [suggested] = [line for line in started.splitlines() if "fault chip" in line]
    assert "Chip 11 of npu-0" in command.succeeds(*suggested.split()[1:])
    assert "physical id" in command.fails("fault", "chip", "npu-0", "3")


@pytest.mark.parametrize("moment", ["Starting kube-controller-manager", "Press Ctrl-C"])
def test_ctrl_c_leaves_nothing(command: Command, moment: str) -> None:
    with command.start(*UP, "--foreground") as up:
        read_until(up, moment)
        family = command.family()
        os.killpg(up.pid, signal.SIGINT)
        assert up.wait() == 130
    assert len(family) >= 3
    assert not survivors(family)
    assert not any(command.directory.iterdir())


def test_children_die_with_a_killed_supervisor(command: Command) -> None:
    command.succeeds(*UP)
    family = command.family()
    family[0].kill()
    for _ in range(100):
        psutil.wait_procs(survivors(family), timeout=0.1)
    assert not survivors(family)
    assert "No sandbox is running" in command.fails("heal", "node", "npu-0")
    command.succeeds("down")
    assert not any(command.directory.iterdir())


def test_mistakes_need_no_sandbox(command: Command) -> None:
    assert "module-910b-8" in command.fails("up", "--kind", "gpu")
    assert "no soft sharing" in command.fails("up", "--kind", "atlas-950", "--slices", "soft")
    assert "no super pod" in command.fails("up", "--kind", "atlas-850", "--super-pod-size", "2")
    assert "piton-sandbox up" in command.fails("fault", "machine", "npu-0")
    assert "Choose one" in command.fails("fault", "silent", "npu-0", "--hang", "--slow")
    without_extra = f"import sys; sys.modules['rattler'] = None; {MAIN}"
    assert "piton-operator[sandbox]" in command.fails("up", main=without_extra)
