"""The commands that read the jobs' records and the daily totals. They import their logic late."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal

import click

from piton.api.times import parse_instant, parse_long_duration
from piton.cli import flags
from piton.cli.flags import SharedFlags
from piton.cli.terminal import print_answer

_FORMS = "a duration like 7d, 36h or 90m, a date like 2027-01-15, or a time in RFC 3339"


def parse_since(text: str, now: float) -> float | None:
    """A date begins at midnight UTC."""
    if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
        with suppress(ValueError):
            return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()
    seconds = parse_long_duration(text)
    return parse_instant(text.upper()) if seconds is None else now - seconds


def _since(_: click.Context, __: click.Parameter, text: str | None) -> float:
    if text is None:
        return 0
    if (since := parse_since(text, now := time.time())) is None:
        raise click.BadParameter(f'"{text}" is not {_FORMS}')
    if since > now:
        raise click.BadParameter(f"{text} is in the future. Dates are in UTC")
    return max(since, 0)


@click.command()
@click.option("--queue", default="", metavar="QUEUE", help="Only the jobs of this queue.")
@click.option("--node", default="", metavar="NODE", help="Only the jobs that ran on this node.")
@click.option(
    "--since", callback=_since, metavar="WHEN", help=f"Leave out what ended earlier: {_FORMS}."
)
@flags.namespace("The jobs' namespace. Default: the context's.")
@flags.all_namespaces("List the jobs of all namespaces.")
@flags.output_or_csv
@flags.cluster
def history(queue: str, node: str, since: float, **shared: Any) -> None:
    """List past and live jobs, with the chip-hours that they used and lost."""
    from piton.cli.books import read_history
    from piton.cli.connection import Connection, with_connection
    from piton.cli.text.history import as_rows, show
    from piton.diagnostics.history import Choice, History

    given = SharedFlags(**shared)

    async def read(cluster: Connection) -> History:
        namespace = "" if given.all_namespaces else cluster.namespace
        return await read_history(cluster, Choice(namespace, queue, node, since))

    print_answer(with_connection(given, read), show, given.output, as_rows)


@click.command()
@click.option(
    "--by", type=click.Choice(["queue", "namespace"]), default="queue", help="Default: queue."
)
@click.option(
    "--since",
    default="7d",
    callback=_since,
    metavar="WHEN",
    help=f"Count from the start of this day in UTC: {_FORMS}. Default: 7d.",
)
@flags.html("usage.html")
@flags.namespace("Count only this namespace.")
@flags.all_namespaces("All namespaces, which is the default here.")
@flags.output_or_csv
@flags.cluster
def usage(by: Literal["queue", "namespace"], since: float, html: str | None, **shared: Any) -> None:
    """Show the chip-hours that each team used, lost and waited for."""
    from piton.cli.books import read_usage
    from piton.cli.connection import with_connection
    from piton.cli.page import write_page
    from piton.cli.text.usage import as_rows, show
    from piton.cli.usage_page import page
    from piton.diagnostics.usage import Question

    given = SharedFlags(**shared)
    if html is not None and given.output:
        raise click.UsageError("Give --html or -o, not both.")
    question = Question(by, since, given.namespace_filter)
    answer = with_connection(given, lambda cluster: read_usage(cluster, question))
    if html is None:
        print_answer(answer, show, given.output, as_rows)
    else:
        write_page(page(answer), html or "usage.html")
