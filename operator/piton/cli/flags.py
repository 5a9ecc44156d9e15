"""The flags that commands share, spelled as kubectl spells them."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., Any])
_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_FORMATS = click.Choice(["json", "yaml", "wide"])
output = click.option("-o", "--output", type=_FORMATS, help="wide leaves nothing out.")
output_or_csv = click.option(
    "-o", "--output", type=click.Choice([*_FORMATS.choices, "csv"]), help="wide leaves nothing out."
)
selector = click.option("-l", "--selector", help="Only those with these labels, like a=b,c!=d.")


class SharedFlags(NamedTuple):
    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    all_namespaces: bool = False
    config: Path | None = None
    output: str | None = None

    @property
    def namespace_filter(self) -> str:
        """The namespace that -n names, or "" for all, in a command that shows all by default."""
        return "" if self.all_namespaces else self.namespace or ""


def is_namespace(name: str) -> bool:
    return bool(_NAMESPACE.fullmatch(name))


def _checked_namespace(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    if name and not is_namespace(name):
        raise click.BadParameter(f"{name} cannot be the name of a namespace")
    return name


def cluster(command: _Command) -> _Command:
    command = click.option("--context", help="The kubeconfig's context to use.")(command)
    help_text = "The kubeconfig. Default: KUBECONFIG, or ~/.kube/config."
    return click.option("--kubeconfig", type=click.Path(), help=help_text)(command)


def namespace(help_text: str) -> Callable[[_Command], _Command]:
    return click.option("-n", "--namespace", callback=_checked_namespace, help=help_text)


def all_namespaces(help_text: str) -> Callable[[_Command], _Command]:
    return click.option("-A", "--all-namespaces", is_flag=True, help=help_text)


def html(default: str) -> Callable[[_Command], _Command]:
    help_text = f"Write a page to FILE, or - for standard output. Default: {default}."
    return click.option("--html", is_flag=False, flag_value="", metavar="[FILE]", help=help_text)


def config(help_text: str) -> Callable[[_Command], _Command]:
    file = click.Path(exists=True, dir_okay=False, path_type=Path)
    return click.option("--config", type=file, help=help_text)
