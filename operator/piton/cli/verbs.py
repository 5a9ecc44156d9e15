"""The commands that change the cluster or wait for it. They import their logic late, too."""

import sys
from typing import Any

import click

from piton.api.times import parse_duration
from piton.cli import flags
from piton.cli.completion import job_names
from piton.cli.flags import SharedFlags
from piton.cli.terminal import Screen

_HERE = "The job's namespace. Default: the context's."


def _seconds(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if (seconds := parse_duration(text.removeprefix("-"))) is None:
        raise click.BadParameter(f"{text} is not a duration like 90s or 1h30m")
    return None if text.startswith("-") else seconds


@click.command()
@click.argument("jobs", nargs=-1, metavar="JOB...", shell_complete=job_names)
@flags.selector
@click.option(
    "--timeout",
    callback=_seconds,
    metavar="DURATION",
    help="Give up after this long, like 90s or 1h30m. 0 looks once. Default: never.",
)
@flags.namespace(_HERE)
@flags.cluster
def wait(jobs: tuple[str, ...], selector: str | None, timeout: float | None, **shared: Any) -> None:
    """Wait for AscendJobs to end, and show their progress.

    The exit status is 0 if all succeeded, 1 if one failed or was deleted, and 124 at the timeout.
    """
    from piton.cli.connection import with_connection
    from piton.cli.job_argument import parse_ascend_jobs
    from piton.cli.wait import Waiter

    if bool(jobs) == bool(selector):
        raise click.UsageError("Give either JOB or -l.")
    given, names = parse_ascend_jobs(SharedFlags(**shared), jobs)
    sys.exit(with_connection(given, lambda cluster: Waiter(cluster, names, selector).run(timeout)))


@click.command()
@click.argument("job", shell_complete=job_names)
@flags.namespace(_HERE)
@flags.cluster
def restart(job: str, **shared: Any) -> None:
    """Restart a running AscendJob gracefully, which applies any edit that waits.

    It spends no retry, and keeps its chips unless they are quarantined, cordoned or unfit.
    If no others are free then, it waits.
    """
    from piton.cli.connection import with_connection
    from piton.cli.job_argument import parse_ascend_jobs
    from piton.cli.restart import restart_job

    given, (name,) = parse_ascend_jobs(SharedFlags(**shared), [job])
    Screen().say(with_connection(given, lambda cluster: restart_job(cluster, name)))


@click.command()
@click.argument("node")
@click.argument("chips", nargs=-1, metavar="[CHIP]...")
@click.option("--reason", required=True, help="Shown to whoever's job waits for these chips.")
@flags.cluster
def quarantine(node: str, chips: tuple[str, ...], reason: str, **shared: Any) -> None:
    """Keep new pods off a node's chips, until `piton release`.

    CHIP is a number, or a name like Ascend910-3. Default: all. Running pods stay.
    """
    from piton.cli.connection import with_connection
    from piton.cli.quarantine import quarantine_chips

    given = SharedFlags(**shared)
    for line in with_connection(given, lambda to: quarantine_chips(to, node, chips, reason)):
        Screen().say(line)


@click.command()
@click.argument("node")
@click.argument("chips", nargs=-1, metavar="[CHIP]...")
@click.option("--chip", "more", multiple=True, metavar="CHIP", help="The same as CHIP.")
@click.option("--force", is_flag=True, help="Put the node back in use without a new check.")
@flags.cluster
def release(
    node: str, chips: tuple[str, ...], more: tuple[str, ...], *, force: bool, **shared: Any
) -> None:
    """Lift the quarantine of a node's chips, and release the node.

    Without CHIP, a node that is out after a failed check is checked again, and a suspect's points
    are forgotten. It also says who else still keeps any chip out.
    """
    from piton.cli.connection import with_connection
    from piton.cli.quarantine import release as lift

    if force and (chips or more):
        raise click.UsageError("--force is for a whole node. Give it without CHIP.")
    given = SharedFlags(**shared)
    for line in with_connection(given, lambda to: lift(to, node, chips + more, force=force)):
        Screen().say(line)
