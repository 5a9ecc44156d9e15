"""`make chaos`."""

import asyncio
import json
import logging
import random
import shutil
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import click

from tests.chaos.recording import in_order
from tests.chaos.storm import Plan, run
from tests.chaos.verdict import Verdict


@click.command()
@click.option("--minutes", type=click.FloatRange(0, min_open=True), default=10, show_default=True)
@click.option("--seed", type=int, default=lambda: random.randrange(10**6), help="Default: any.")
@click.option("--keep", is_flag=True, help="Keep the logs of a run that passes, too.")
@click.option("--no-tenant", is_flag=True, help="Leave the careless tenant out, to compare.")
def main(minutes, seed, keep, no_tenant):
    """Run jobs through hardware faults while the operator is killed, paused and cut off."""
    directory = Path(tempfile.mkdtemp(prefix="piton-chaos-"))
    click.echo(f"Seed {seed}, {minutes:g} minutes. Logs are in {directory}\n")
    logging.basicConfig(
        filename=directory / "chaos.log", level="INFO", format="%(asctime)s %(name)s: %(message)s"
    )
    logging.getLogger("aiohttp.access").setLevel("WARNING")
    record = asyncio.run(run(Plan(seed, minutes, has_tenant=not no_tenant), directory))
    _write_lines(directory / "history.jsonl", (c._asdict() for c in in_order(record.history)))
    _write_lines(directory / "faults.jsonl", map(asdict, record.faults))
    verdict = Verdict(record)
    click.echo("\n".join(verdict.report()))
    if verdict.failed:
        flag = " --no-tenant" if no_tenant else ""
        again = f'make chaos ARGS="--seed {seed} --minutes {minutes:g}{flag}"'
        sys.exit(f"\nFailed. Logs are in {directory}. To run it again: {again}")
    if not keep:
        shutil.rmtree(directory)


def _write_lines(path, items):
    with path.open("w") as lines:
        lines.writelines(f"{json.dumps(each)}\n" for each in items)


if __name__ == "__main__":
    main()
