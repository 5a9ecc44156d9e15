"""Tab completion, for shells and for kubectl."""

from collections.abc import Sequence

import click
from click.shell_completion import ShellComplete, get_completion_class

from piton.cli.flags import SharedFlags

_VARIABLE = "_PITON_COMPLETE"
# The last line of the output tells kubectl whether to complete file names too.
_WITH_FILES, _WITHOUT_FILES = ":0", ":4"


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    For bash: source <(piton completion bash), and likewise for zsh, after compinit. For fish:
    piton completion fish | source.
    """
    if completer := get_completion_class(shell):
        click.echo(completer(context.find_root().command, {}, "piton", _VARIABLE).source())


def job_names(context: click.Context, _: click.Parameter, prefix: str) -> list[str]:
    from piton.cli.connection import read_jobs

    param = context.params.get
    flags = SharedFlags(param("kubeconfig"), param("context"), param("namespace"))
    try:
        jobs = read_jobs(flags, checks_leader=False).subjects()
    except click.ClickException:
        return []
    return [job.key.name for job in jobs if job.key.name.startswith(prefix)]


def for_kubectl(command: click.Command, words: Sequence[str]) -> list[str]:
    """Complete the last of `words`, which is the one being typed."""
    *before, prefix = words or [""]
    found = ShellComplete(command, {}, "piton", _VARIABLE).get_completions(before, prefix)
    values = [each.value for each in found if each.type == "plain"]
    return [*values, _WITHOUT_FILES if len(values) == len(found) else _WITH_FILES]
