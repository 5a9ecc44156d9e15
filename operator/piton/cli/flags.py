"""The flags that commands share, spelled as kubectl spells them."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import yaml

from piton.api.base import Json
from piton.cli.terminal import Screen

_Command = TypeVar("_Command", bound=Callable[..., Any])
_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def is_namespace(name: str) -> bool:
    return bool(_NAMESPACE.fullmatch(name))


def _checked_namespace(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    if name and not is_namespace(name):
        raise click.BadParameter(f"{name} cannot be the name of a namespace")
    return name


def cluster(command: _Command) -> _Command:
    kubeconfig = click.option(
        "--kubeconfig",
        type=click.Path(),
        help="The kubeconfig. Default: KUBECONFIG, or ~/.kube/config.",
    )
    return kubeconfig(click.option("--context", help="The kubeconfig's context to use.")(command))


def namespace(help_text: str) -> Callable[[_Command], _Command]:
    return click.option("-n", "--namespace", callback=_checked_namespace, help=help_text)


def all_namespaces(help_text: str) -> Callable[[_Command], _Command]:
    return click.option("-A", "--all-namespaces", is_flag=True, help=help_text)


def config(help_text: str) -> Callable[[_Command], _Command]:
    file = click.Path(exists=True, dir_okay=False, path_type=Path)
    return click.option("--config", type=file, help=help_text)


def output(command: _Command) -> _Command:
    formats = click.Choice(["json", "yaml", "wide"])
    return click.option("-o", "--output", type=formats, help="wide leaves nothing out.")(command)


def put_out(output: str | None, data: Callable[[], Json], show: Callable[[Screen], None]) -> None:
    """JSON and YAML are ASCII, with escapes, so they cannot steer a terminal either."""
    if output == "json":
        click.echo(json.dumps(data(), indent=2))
    elif output == "yaml":
        click.echo(yaml.safe_dump(data(), sort_keys=False, width=100), nl=False)
    else:
        show(Screen(wide=output == "wide"))
