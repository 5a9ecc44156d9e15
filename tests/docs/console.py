"""Runs the commands in a page's console blocks, and checks that they print what it shows."""

import asyncio
import re
import shutil

from tests.support.command import run
from tests.support.objects import ROOT

# Times, the bar that is drawn from them, and the leader's name.
VARYING = re.compile(
    r"\d{4}-[-\d]+[ T][:\d]+|<?[\d.]+(s|%|\s+chip-hours)|\|.*\|\n.*|\S+ holds Lease"
)


def steps_of(page):
    """Each command, with the lines that continue it, and its output."""
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    steps = (step for block in blocks for step in re.split(r"(?m)^\$ ", block)[1:])
    return [re.split(r"\n(?!> )", step, maxsplit=1) for step in steps]


def words(text):
    return " ".join(VARYING.sub("~", text).split())


def shows(output, shown):
    return all(words(part) in words(output) for part in re.split(r"(?m)^\.\.\.$", shown))


async def follow(steps, directory):
    """The steps start a sandbox of their own, whose exports the reader pastes."""
    shutil.copytree(ROOT / "examples", directory / "examples")
    where, exports = {"cwd": directory, "PITON_SANDBOX_DIR": directory / "sandbox"}, []
    try:
        for command, shown in steps:
            script = "\n".join(["set -eo pipefail", "exec 2>&1", *exports, command])
            script = script.replace("\n> ", "\n")
            deadline = asyncio.get_running_loop().time() + 40
            while not shows((result := await run("bash", "-c", script, **where)).out, shown):
                # A view may be asked sooner than a person could type it.
                is_view = command.startswith(("piton ", "kubectl get "))
                assert is_view, (command, result)
                assert asyncio.get_running_loop().time() < deadline, (command, result)
            assert (result.status, "Traceback" in result.out) == (0, False), (command, result)
            exports += re.findall(r"export .*", result.out)
    finally:
        await run("piton-sandbox", "down", **where)
