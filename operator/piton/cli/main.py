"""The entry points of `piton`, of the kubectl plugin, and of the plugin's completion."""

import atexit
import gc
import sys
from typing import Any

import click

from piton.api.text import plain
from piton.cli.commands import check, doctor, explain, nodes, queues, timeline
from piton.cli.completion import completion, for_kubectl
from piton.cli.history_commands import history, usage
from piton.cli.migrate import migrate_settings
from piton.cli.run import collect_garbage_seldom, run
from piton.cli.verbs import quarantine, release, restart, wait
from piton.diagnostics.errors import NoAnswerError

_TAKES_A_VALUE = (
    *("-n", "--namespace", "--context", "--kubeconfig", "-o", "--output", "--config"),
    *("-l", "--selector", "--timeout", "--reason", "--queue", "--node", "--since", "--by"),
)


class _Piton(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """As with kubectl, a command's flags may come before it."""
        for index, (before, word) in enumerate(zip(["", *args], args, strict=False)):
            if not word.startswith("-") and before not in _TAKES_A_VALUE:
                if word in self.commands and "--version" not in args[:index]:
                    args = [word, *args[:index], *args[index + 1 :]]
                break
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        # A message may quote the cluster or a file, so its control characters are escaped.
        except NoAnswerError as error:
            raise click.ClickException(plain(str(error))) from None
        except click.ClickException as error:
            vars(error)["message"] = plain(error.message)
            raise


@click.group(cls=_Piton, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="piton-operator", prog_name="piton")
def main() -> None:
    """Run distributed jobs on Ascend NPUs, and keep them running when hardware fails."""
    collect_garbage_seldom()
    # Otherwise the whole cluster is searched for garbage once more, after the answer.
    atexit.register(gc.freeze)


for each in (check, explain, nodes, queues, timeline, history, usage, doctor):
    main.add_command(each)
for each in (wait, restart, quarantine, release, run, migrate_settings, completion):
    main.add_command(each)


def as_plugin() -> None:
    main(prog_name="kubectl piton")


def complete_for_kubectl() -> None:
    click.echo("\n".join(for_kubectl(main, sys.argv[1:])))
