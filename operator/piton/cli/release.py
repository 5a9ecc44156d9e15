"""`piton release`."""

import click

from piton.cli import flags
from piton.cli.terminal import Screen


@click.command()
@click.argument("node")
@click.option("--chip", "chips", type=int, multiple=True, help="Only this chip. May be repeated.")
@flags.cluster
def release(node: str, chips: tuple[int, ...], kubeconfig: str | None, context: str | None) -> None:
    """Lift the quarantine of a node's chips.

    It also says who else still keeps any of them out.
    """
    # Imported late: the Kubernetes client is slow to load, and --help has no use for it.
    from piton.cli.releasing import release_chips
    from piton.cli.survey import visit
    from piton.kube.credentials import Target

    screen = Screen()
    for line in visit(Target(kubeconfig, context), None, lambda at: release_chips(at, node, chips)):
        screen.say(line)
