"""The tutorial's commands run, and print what it shows."""

import asyncio
import re
import shutil

from tests.support.command import run
from tests.support.objects import ROOT

BLOCKS = re.findall(r"```console\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)
STEPS = [step.split("\n", 1) for block in BLOCKS for step in re.split(r"(?m)^\$ ", block)[1:]]
# Times, the bar that is drawn from them, and the leader's name.
VARYING = re.compile(r"\d{4}-[-\d]+ [:\d]+|<?[\d.]+(s|%|\s+chip-hours)|\|.*\|\n.*|\S+ holds Lease")


def words(text):
    return " ".join(VARYING.sub("~", text).split())


def shows(output, shown):
    return all(words(part) in words(output) for part in re.split(r"(?m)^\.\.\.$", shown))


async def test_the_tutorial(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    where, exports = {"cwd": tmp_path, "PITON_SANDBOX_DIR": tmp_path / "sandbox"}, []
    assert len(STEPS) > 10
    try:
        for command, shown in STEPS:
            script = "\n".join(["set -eo pipefail", *exports, command])
            deadline = asyncio.get_running_loop().time() + 40
            while not shows((result := await run("bash", "-c", script, **where)).out, shown):
                # A view may be asked sooner than a person could type it.
                is_early = (
                    command.startswith("piton ") and asyncio.get_running_loop().time() < deadline
                )
                assert is_early, (command, result)
            assert result.status == 0, (command, result)
            exports += re.findall(r"export .*", result.out)
    finally:
        await run("piton-sandbox", "down", **where)
    assert "80E01801" in (tmp_path / "resnet-timeline.html").read_text()
