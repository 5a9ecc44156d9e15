"""`piton run`."""

import asyncio
import gc
from pathlib import Path

import click

from piton.cli.configuration import load_settings, setting_options
from piton.cli.logs import start_logging


@click.command(params=list(setting_options()))
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    envvar="PITON_CONFIG",
    help="A YAML file of settings, with keys like nodeLostSeconds.",
)
@click.option(
    "--dry-run", is_flag=True, help="Watch the cluster, write nothing, and log what Piton would do."
)
def run(config: Path | None, dry_run: bool, **flags: str | None) -> None:
    """Run the operator: in-cluster, else against KUBECONFIG.

    Every setting is also an environment variable, like PITON_NODE_LOST_SECONDS. A flag wins over
    the environment, and that over the config file.
    """
    settings = load_settings(config, flags)
    start_logging(settings)
    # Imported late: the handlers take most of a second to load, and --help has no use for them.
    from piton.handlers.process import CannotRunError, operate

    collect_garbage_seldom()
    try:
        asyncio.run(operate(settings, dry_run=dry_run))
    except CannotRunError as error:
        raise click.ClickException(str(error)) from None


def collect_garbage_seldom() -> None:
    # Events make many short-lived dicts. The default threshold of 700 costs a third of the CPU.
    gc.set_threshold(50_000, 5, 10)
    gc.freeze()
