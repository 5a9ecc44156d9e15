"""The commands that read manifests or a cluster, each from its flags to its output.

They import their logic late: it is slow to load, and --help and completion do not need it.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from piton.api.resources import NODE, WATCHED
from piton.cli import flags
from piton.cli.completion import job_names
from piton.cli.configuration import load_settings
from piton.cli.flags import SharedFlags
from piton.cli.terminal import print_answer

_HERE = "The job's namespace. Default: the context's."
_ANYWHERE = "Look for the job in all namespaces."
_DEFAULT_ALL = "All namespaces, which is the default here."
_MANIFEST = click.Path(readable=False, allow_dash=True)
_config = flags.config("The operator's settings. Default: those that it has put on its Lease.")


@click.command()
@click.argument("paths", nargs=-1, type=_MANIFEST, metavar="FILE...")
@click.option("-f", "--filename", "more", multiple=True, type=_MANIFEST, help="The same as FILE.")
@flags.config("The operator's settings, where they are not the defaults.")
@flags.output
def check(
    paths: tuple[str, ...], more: tuple[str, ...], config: Path | None, output: str | None
) -> None:
    """Check jobs and Queues before you apply them. It needs no cluster.

    FILE is YAML or JSON, a directory of such files, or - for standard input. It checks AscendJobs,
    PodGroups, Queues and any workload whose pods name Piton's scheduler. Nodes in the files stand
    for the cluster, whose size limits the Queues' guarantees.
    The exit status is 1 if there is an error; warnings leave it 0.
    """
    from piton.cli.manifests import STANDARD_INPUT, review_files
    from piton.cli.text.check import show
    from piton.diagnostics.check.review import together

    if not (paths or more) and sys.stdin.isatty():
        raise click.UsageError("Name a file or a directory, or - for standard input.")
    settings = load_settings(config, {})
    reviews = tuple(review_files(paths + more or [STANDARD_INPUT], settings))
    print_answer(together(reviews, settings), show, output)
    sys.exit(int(any(each.has_errors for each in reviews)))


@click.command()
@click.argument("job", required=False, shell_complete=job_names)
@click.option(
    "-f",
    "--filename",
    "files",
    multiple=True,
    type=_MANIFEST,
    help="Say where the AscendJobs in this file would land. Nothing is applied.",
)
@flags.namespace(_HERE)
@flags.all_namespaces(_ANYWHERE)
@flags.output
@flags.cluster
@_config
def explain(job: str | None, files: tuple[str, ...], **shared: Any) -> None:
    """Say why a job waits, and what would start it.

    JOB is an AscendJob, a PodGroup, or another controller's workload such as a Deployment, or one
    of their pods. Without one, this lists the jobs that wait.
    """
    from piton.cli.connection import read_cluster, read_cluster_and_files, read_jobs
    from piton.cli.job_argument import parse_job
    from piton.cli.text.explain import show, show_trials, show_waits
    from piton.diagnostics.explain.explanation import explain_job, waiting_jobs

    given = SharedFlags(**shared)
    if job and files:
        raise click.UsageError("Give JOB or -f, not both.")
    if files:
        from piton.cli.manifests import review_files
        from piton.diagnostics.explain.trials import try_files

        visible, reviews = read_cluster_and_files(given, partial(review_files, files))
        trials = try_files(visible, reviews, namespace_is_given=bool(given.namespace))
        print_answer(trials, show_trials, given.output)
        sys.exit(int(any(each.has_errors for each in reviews)))
    elif job:
        argument = parse_job(given, job)
        visible = read_cluster(argument.flags, WATCHED)
        print_answer(explain_job(visible, argument.find(visible)), show, given.output)
    else:
        # Idle chips can be counted only from the whole cluster.
        visible = read_cluster(given, WATCHED) if given.all_namespaces else read_jobs(given)
        namespace = "" if given.all_namespaces else visible.namespace
        print_answer(waiting_jobs(visible, namespace), show_waits, given.output)


@click.command()
@click.argument("patterns", nargs=-1, metavar="[NODE]...")
@click.option(
    "--failing", is_flag=True, help="Only the nodes with failures or faults on record, worst first."
)
@flags.selector
@flags.namespace("Only the nodes on which this namespace has chips.")
@flags.all_namespaces(_DEFAULT_ALL)
@flags.output
@flags.cluster
@_config
def nodes(patterns: tuple[str, ...], selector: str | None, *, failing: bool, **shared: Any) -> None:
    """Show a map of the chips, and who has them.

    NODE is a name, or a pattern like 'npu-1*'. A name also shows the node's record.
    """
    from piton.cli.connection import node_names, read_cluster
    from piton.cli.text.node_records import show_failing
    from piton.cli.text.nodes import show
    from piton.diagnostics.nodes import KINDS, chip_map, worst_first

    given = SharedFlags(**shared)
    among = node_names(given, selector) if selector else None
    visible = read_cluster(given, KINDS)
    chips = chip_map(visible, patterns, given.namespace_filter, among)
    if failing:
        visible.require(NODE)
        print_answer(worst_first(chips), show_failing, given.output)
    else:
        print_answer(chips, partial(show, named=patterns), given.output)


@click.command()
@click.argument("names", nargs=-1, metavar="[QUEUE]...")
@flags.namespace("List only this namespace's jobs as waiting.")
@flags.all_namespaces(_DEFAULT_ALL)
@flags.output
@flags.cluster
@_config
def queues(names: tuple[str, ...], **shared: Any) -> None:
    """Show each queue's share and use, and who waits."""
    from piton.cli.connection import read_cluster
    from piton.cli.text.queues import show
    from piton.diagnostics.queues import KINDS, queue_report

    given = SharedFlags(**shared)
    visible = read_cluster(given, KINDS)
    print_answer(queue_report(visible, given.namespace_filter, names), show, given.output)


@click.command()
@click.argument("job", required=False, metavar="JOB", shell_complete=job_names)
@flags.html("JOB-timeline.html")
@flags.namespace(_HERE)
@flags.all_namespaces(_ANYWHERE)
@flags.output
@flags.cluster
def timeline(job: str | None, html: str | None, **shared: Any) -> None:
    """Show a job's attempts and incidents, and what they cost.

    Beside a crash or a hang it shows the evidence that was kept: exit codes and last log lines.
    A job that is gone is shown from its record.
    """
    from piton.cli.books import read_timeline
    from piton.cli.connection import with_connection
    from piton.cli.job_argument import parse_job
    from piton.cli.page import write_page
    from piton.cli.text.timeline import show
    from piton.cli.timeline_page import page

    if not job and html and html != "-" and not html.endswith((".html", ".htm")):
        # In `--html JOB`, the flag has taken the job for its file.
        job, html = html, ""
    if not job:
        raise click.UsageError("Missing argument 'JOB'.")
    if html is not None and shared["output"]:
        raise click.UsageError("Give --html or -o, not both.")
    argument = parse_job(SharedFlags(**shared), job)
    answer = with_connection(argument.flags, lambda cluster: read_timeline(cluster, argument))
    if html is None:
        print_answer(answer, show, shared["output"])
    else:
        write_page(page(answer), html or f"{answer.job.rpartition('/')[2]}-timeline.html")


@click.command()
@flags.output
@flags.cluster
@_config
def doctor(**shared: Any) -> None:
    """Find what is wrong with the installation or the nodes.

    The exit status is 1 if there is a problem; warnings leave it 0.
    """
    from piton.cli.installation import read_installation
    from piton.cli.text.doctor import show
    from piton.diagnostics.doctor.diagnosis import KINDS, diagnose
    from piton.diagnostics.doctor.findings import Outcome

    visible, installation = read_installation(SharedFlags(**shared), KINDS)
    diagnosis = diagnose(visible, installation)
    print_answer(diagnosis, show, shared["output"])
    sys.exit(int(bool(diagnosis.count(Outcome.PROBLEM))))
