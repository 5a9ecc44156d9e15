"""Build the image from the bundle, and put it and the chart through a job's life on real kubelets.

All that needs the network happens here. The rest runs in namespaces that reach nothing.
"""

import asyncio
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import click

from piton_sandbox.errors import SandboxError
from tests.cluster import isolation, supplies


@click.command(help=__doc__)
@click.option(
    "--bundle",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="An archive from `make bundle`. Default: make one of this checkout.",
)
@click.option("--record", is_flag=True, help="Keep the kubelets' statuses in tests/endings.")
@click.option("--only-hangs", is_flag=True, help="Play only the hang across a log rotation.")
def main(bundle, record, only_hangs):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        isolation.check_machine()
        with tempfile.TemporaryDirectory(prefix="piton-cluster-") as directory:
            work = Path(directory)
            asyncio.run(supplies.gather(work, bundle))
            flags = ["--record"] * record + ["--only-hangs"] * only_hangs
            if isolation.run_isolated(sys.executable, "-m", "tests.cluster.inside", work, *flags):
                kept = tempfile.mkdtemp(prefix="piton-cluster-logs-")
                shutil.copytree(work / "cluster/logs", kept, symlinks=True, dirs_exist_ok=True)
                raise click.ClickException(f"The test failed. The logs are in {kept}")
    except SandboxError as error:
        raise click.ClickException(str(error)) from None


main()
