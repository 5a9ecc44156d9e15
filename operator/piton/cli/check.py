"""`piton check`."""

import sys
from pathlib import Path

import click

from piton.cli import flags
from piton.cli.configuration import load_settings


@click.command()
@click.argument(
    "paths", nargs=-1, type=click.Path(readable=False, allow_dash=True), metavar="FILE..."
)
@click.option(
    "-f",
    "--filename",
    "more",
    multiple=True,
    type=click.Path(readable=False, allow_dash=True),
    help="The same as FILE.",
)
@flags.config("The operator's settings, where they are not the defaults.")
@flags.output
def check(
    paths: tuple[str, ...], more: tuple[str, ...], config: Path | None, output: str | None
) -> None:
    """Check AscendJobs before you apply them. It needs no cluster.

    FILE is YAML or JSON, a directory of such files, or - for standard input. Other kinds of object
    are passed over, but for the values of Piton's labels and annotations on a workload.
    The exit status is 1 if there is an error; warnings leave it 0.
    """
    # Imported late, as --help has no use for the operator's logic.
    from piton.cli import files
    from piton.cli.text.check import show
    from piton.diagnostics.check.review import Reviews, Severity

    if not (paths or more) and sys.stdin.isatty():
        raise click.UsageError("Name a file or a directory, or - for standard input.")
    found = list(files.reviews(paths + more or [files.STANDARD_INPUT], load_settings(config, {})))
    flags.put_out(output, Reviews(files=tuple(found)).to_wire, lambda screen: show(screen, found))
    sys.exit(int(any(each.count(Severity.ERROR) for each in found)))
