"""`piton release`."""

import asyncio

import click


@click.command()
@click.argument("node")
@click.option("--chip", "chips", type=int, multiple=True, help="Only this chip. May be repeated.")
def release(node: str, chips: tuple[int, ...]) -> None:
    """Lift Piton's quarantine of NODE's chips, and say who else still keeps any of them out."""
    # Imported late: the Kubernetes client is slow to load, and --help has no use for it.
    from piton.cli.releasing import release_chips
    from piton.kube.client import ApiError, NoClusterError

    try:
        lines = asyncio.run(release_chips(node, chips))
    except (NoClusterError, ApiError) as error:
        raise click.ClickException(str(error)) from None
    click.echo("\n".join(lines))
