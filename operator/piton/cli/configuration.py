"""Loads the settings. A flag wins over the environment, and that over the config file."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click
import yaml
from pydantic import ValidationError
from pydantic.alias_generators import to_camel, to_snake
from pydantic_settings import EnvSettingsSource

from piton.api.settings import REFUSED, Settings
from piton.cluster.wording import choose_from

_BY_FILE_KEY = {to_camel(name): name for name in Settings.model_fields}
_REFUSED_BY_NAME = {to_snake(key): key for key in REFUSED}


def setting_options() -> Iterator[click.Option]:
    for name, field in Settings.model_fields.items():
        default = f"  [default: {field.default}]" if field.default else ""
        help_text = f"{field.description}{default}"
        metavar = "N" if field.annotation is int else "TEXT"
        yield click.Option([_flag(name)], metavar=metavar, help=help_text)
    for name in _REFUSED_BY_NAME:
        yield click.Option([_flag(name)], hidden=True, is_flag=False, flag_value="true")


def load_settings(config: Path | None, flags: Mapping[str, str | None]) -> Settings:
    given = {name: value for name, value in flags.items() if value is not None}
    written = _read(config) if config else {}
    for name, key in _REFUSED_BY_NAME.items():
        if name in given or key in written or f"PITON_{name.upper()}" in os.environ:
            raise click.ClickException(f"setting {key} is not supported: {REFUSED[key]}")
    for key in written.keys() - _BY_FILE_KEY.keys():
        raise click.ClickException(f"{config}: no setting {key}. {choose_from(key, _BY_FILE_KEY)}")
    from_file = {_BY_FILE_KEY[key]: value for key, value in written.items()}
    values: dict[str, Any] = from_file | EnvSettingsSource(Settings)() | given
    try:
        return Settings(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        raise click.ClickException(
            f"setting {to_camel(name)} ({_flag(name)}, PITON_{name.upper()}) is"
            f" {problem['input']!r}: {problem['msg']}"
        ) from None


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _read(config: Path) -> dict[str, Any]:
    try:
        written = yaml.safe_load(config.read_bytes()) or {}
    except yaml.YAMLError as error:
        problem = " ".join(str(error).split())
        raise click.ClickException(f"{config} is not YAML: {problem}") from None
    if not isinstance(written, dict):
        raise click.ClickException(f"{config} must be a map of settings, like nodeLostSeconds: 10")
    return {str(key): value for key, value in written.items()}
