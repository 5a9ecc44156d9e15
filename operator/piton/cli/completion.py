"""Completion in shells, and for kubectl."""

from collections.abc import Sequence
from contextlib import suppress

import click
from click.shell_completion import ShellComplete, get_completion_class

from piton.cli.question import Question

_VARIABLE = "_PITON_COMPLETE"
# kubectl's directives: offer files too, or do not.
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


def job_names(context: click.Context, _: click.Parameter, begun: str) -> list[str]:
    from piton.cli import asking

    given = context.params.get
    question = Question(given("kubeconfig"), given("context"), given("namespace"))
    with suppress(click.ClickException):
        return [each for each in asking.job_names(question) if each.startswith(begun)]
    return []


def for_kubectl(command: click.Command, words: Sequence[str]) -> list[str]:
    """The last word is the one that is being typed."""
    *before, begun = words or [""]
    found = ShellComplete(command, {}, "piton", _VARIABLE).get_completions(before, begun)
    node_fits = [each.value for each in found if each.type == "plain"]
    return [*node_fits, _WITHOUT_FILES if len(node_fits) == len(found) else _WITH_FILES]
