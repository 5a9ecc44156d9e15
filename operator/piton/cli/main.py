"""The `piton` command and its subcommands."""

import click

from piton.cli.migrate import migrate_settings
from piton.cli.release import release
from piton.cli.run import run


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="piton-operator")
def main() -> None:
    """Run distributed jobs on Ascend NPUs, and keep them running when hardware fails."""


main.add_command(run)
main.add_command(release)
main.add_command(migrate_settings)
