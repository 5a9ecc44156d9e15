"""The commands that look at a cluster: their flags and their help. `asking` does the work."""

from typing import Any

import click

from piton.cli import flags
from piton.cli.completion import job_names
from piton.cli.question import Question

_HERE = "The job's namespace. Default: the context's."
_ANYWHERE = "Look for the job in all namespaces."
_DEFAULT_ALL = "All namespaces, which is the default here."
_settings = flags.config("The operator's settings. Default: those that it has put on its Lease.")


@click.command()
@click.argument("job", required=False, shell_complete=job_names)
@click.option(
    "-f",
    "--filename",
    "files",
    multiple=True,
    type=click.Path(readable=False, allow_dash=True),
    help="Say where the AscendJobs in this file would land. Nothing is applied.",
)
@flags.namespace(_HERE)
@flags.all_namespaces(_ANYWHERE)
@flags.output
@flags.cluster
@_settings
def explain(job: str | None, files: tuple[str, ...], **shared: Any) -> None:
    """Say why a job waits, and what would start it.

    JOB is an AscendJob, a PodGroup, or another controller's workload such as a Deployment, or one
    of their pods. Without one, this lists the jobs that wait.
    """
    if job and files:
        raise click.UsageError("Give JOB or -f, not both.")
    # Imported late here and below: the Kubernetes client is slow to load.
    from piton.cli import asking

    if files:
        asking.explain_files(Question(**shared), files)
    elif job:
        asking.explain(Question(**shared), job)
    else:
        asking.list_waits(Question(**shared))


@click.command()
@click.argument("patterns", nargs=-1, metavar="[NODE]...")
@flags.namespace("Only the nodes on which this namespace has chips.")
@flags.all_namespaces(_DEFAULT_ALL)
@flags.output
@flags.cluster
@_settings
def nodes(patterns: tuple[str, ...], **shared: Any) -> None:
    """Show a map of the chips, and who has them.

    NODE is a name, or a pattern like 'npu-1*'.
    """
    from piton.cli import asking

    asking.nodes(Question(**shared), patterns)


@click.command()
@click.argument("names", nargs=-1, metavar="[QUEUE]...")
@flags.namespace("List only this namespace's jobs as waiting.")
@flags.all_namespaces(_DEFAULT_ALL)
@flags.output
@flags.cluster
@_settings
def queues(names: tuple[str, ...], **shared: Any) -> None:
    """Show each queue's share and use, and who waits."""
    from piton.cli import asking

    asking.queues(Question(**shared), names)


@click.command()
@click.argument("job", required=False, metavar="JOB", shell_complete=job_names)
@click.option(
    "--html",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    help="Write a page to FILE, or - for standard output. Default: JOB-timeline.html.",
)
@flags.namespace(_HERE)
@flags.all_namespaces(_ANYWHERE)
@flags.output
@flags.cluster
def timeline(job: str | None, html: str | None, **shared: Any) -> None:
    """Show a job's attempts and incidents, and what they cost."""
    if not job and html and html != "-" and not html.endswith((".html", ".htm")):
        # In `--html JOB`, the flag has taken the job for its file.
        job, html = html, ""
    if not job:
        raise click.UsageError("Missing argument 'JOB'.")
    if html is not None and shared["output"]:
        raise click.UsageError("Give --html or -o, not both.")
    from piton.cli import asking

    asking.timeline(Question(**shared), job, html)


@click.command()
@flags.output
@flags.cluster
@_settings
def doctor(**shared: Any) -> None:
    """Find what is wrong with the installation or the nodes.

    The exit status is 1 if there is a problem; warnings leave it 0.
    """
    from piton.cli import asking

    asking.doctor(Question(**shared))
