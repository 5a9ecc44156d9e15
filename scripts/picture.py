"""Write docs/picture.svg: what the `piton` command prints about a job on the sandbox."""

import asyncio
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from html import escape
from pathlib import Path

from piton_sandbox import Sandbox
from scripts.demo import EXAMPLE, JOB, wait_for_attempt

PICTURE = Path(__file__).parent.parent / "docs" / "picture.svg"
COLUMNS, LETTER_WIDTH, LINE_HEIGHT, MARGIN = 80, 8.4, 18, 14
COLOURS = {"31": "#ff7b72", "32": "#56d364", "33": "#e3b341", "34": "#79c0ff", "36": "#76e3ea"}
SECONDS_OF_WORK = 20


def on_a_terminal(kubeconfig: Path, *args: str) -> list[str]:
    ours, theirs = pty.openpty()
    env = os.environ | {"COLUMNS": str(COLUMNS), "TERM": "xterm", "NO_COLOR": ""}
    command = [sys.executable, "-m", "piton", *args, "--kubeconfig", kubeconfig]
    subprocess.run(command, stdout=theirs, env=env, check=True)
    os.close(theirs)
    output = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            output += chunk
    return [f"\x1b[1m$ piton {' '.join(args)}", *output.decode().splitlines(), ""]


def spans(line: str) -> str:
    style, written = "", ""
    for index, part in enumerate(re.split(r"\x1b\[(\d+)m", line)):
        if not index % 2:
            written += f"<tspan{style}>{escape(part)}</tspan>" if part else ""
        elif part == "1":
            style += ' font-weight="bold"'
        else:
            style = f' fill="{COLOURS[part]}"' if part in COLOURS else ""
    return written


def svg(lines: list[str]) -> str:
    width = round(COLUMNS * LETTER_WIDTH) + 2 * MARGIN
    height = len(lines) * LINE_HEIGHT + MARGIN
    rows = (
        f'<text x="{MARGIN}" y="{MARGIN // 2 + LINE_HEIGHT * number}" xml:space="preserve">'
        f"{spans(line)}</text>\n"
        for number, line in enumerate(lines, start=1)
        if line
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        ' font-family="Menlo, Consolas, monospace" font-size="13.9" fill="#e6edf3">\n'
        f'<rect width="100%" height="100%" rx="6" fill="#0d1117"/>\n{"".join(rows)}</svg>\n'
    )


async def record_commands() -> list[str]:
    async with Sandbox() as sandbox:
        await sandbox.add_nodes(6)
        await sandbox.start_operator()
        await sandbox.kubectl("apply", "-f", EXAMPLE)
        await wait_for_attempt(sandbox, 0)
        await asyncio.sleep(SECONDS_OF_WORK)
        await sandbox.fault_chip("npu-1", 3)
        await wait_for_attempt(sandbox, 1)
        await asyncio.sleep(SECONDS_OF_WORK)
        lines = []
        for args in (["nodes"], ["timeline", JOB]):
            lines += await asyncio.to_thread(on_a_terminal, sandbox.kubeconfig, *args)
        return lines


if __name__ == "__main__":
    PICTURE.write_text(svg(asyncio.run(record_commands())))
