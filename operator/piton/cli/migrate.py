"""`piton migrate-settings`: turns the configuration of Volcano's scheduler into Helm values."""

import json
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import click
import yaml
from pydantic import ValidationError
from pydantic.alias_generators import to_camel, to_snake

from piton.api.settings import REFUSED, Settings

_CONFIGURATION = "volcano-scheduler.conf"
# Volcano's default for each flag, which is not always Piton's.
_FLAGS = {
    "presetVirtualDevice": False,
    "useClusterInfoManager": True,
    "prefer-previous-node": False,
}
_NUMBERS = ("grace-over-time", "super-pod-size", "reserve-nodes", "shared-tor-num")
_ZERO_MEANS_DEFAULT = ("super-pod-size", "reserve-nodes")
_VERSION, _LEVELS = "nslb-version", "resource-level-config"
_warn = partial(click.echo, err=True)


@click.command("migrate-settings")
@click.argument("file", type=click.File("rb"))
def migrate_settings(file: IO[bytes]) -> None:
    """Turn Volcano's init-params into Helm values.

    FILE, or - for standard input, is the ConfigMap volcano-scheduler-configmap or the
    volcano-scheduler.conf in it.
    """
    configuration = _configuration(file)
    settings = dict(_settings(_init_params(configuration)))
    size = settings.get("superPodSize", Settings.model_fields["super_pod_size"].default)
    if settings.get("reserveNodes", 0) >= size:
        del settings["reserveNodes"]
        _warn("Left out reserve-nodes: Volcano reads a whole super pod as the default.")
    actions = str(configuration.get("actions")).replace(",", " ").split()
    if "preempt" in actions or "reclaim" in actions:
        settings["preemption"] = True
    click.echo(yaml.safe_dump({"settings": settings}), nl=False)


def _has_configuration(item: object) -> bool:
    data = item.get("data") if isinstance(item, dict) else None
    return isinstance(data, dict) and _CONFIGURATION in data


def _configuration(file: IO[bytes]) -> dict[str, Any]:
    try:
        found = yaml.safe_load(file)
        if isinstance(found, dict) and isinstance(found.get("items"), list):
            found = next(filter(_has_configuration, found["items"]), None)
        if isinstance(found, dict) and isinstance(found.get("data"), dict):
            found = yaml.safe_load(str(found["data"].get(_CONFIGURATION, "")))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        problem = " ".join(str(error).split())
        raise click.ClickException(f"the file is not YAML: {problem}") from None
    return found if isinstance(found, dict) else {}


def _init_params(configuration: dict[str, Any]) -> dict[str, object]:
    entries = configuration.get("configurations")
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, dict) and entry.get("name") == "init-params":
            params = entry.get("arguments") or {}
            if isinstance(params, dict):
                return {str(key): value for key, value in params.items()}
            break
    raise click.ClickException("the file has no configurations entry named init-params")


def _settings(params: dict[str, object]) -> Iterator[tuple[str, Any]]:
    yield "defaultSubHealthyStrategy", "ignore"
    for key, if_absent in _FLAGS.items():
        on = params[key] in (True, "true") if key in params else if_absent
        # Piton can go on without ClusterD, which Volcano could not.
        yield _name(key), "auto" if on and key == "useClusterInfoManager" else on
    for key, value in params.items():
        if key in _ZERO_MEANS_DEFAULT and str(value) == "0":
            _warn(f"Left out {key}: Volcano reads 0 as the default.")
        elif key in (*_NUMBERS, _VERSION, _LEVELS):
            yield from _if_valid(key, str(value))
        elif key not in _FLAGS:
            _warn(f"Left out {key}: {REFUSED.get(key, 'Piton has no such setting')}.")


def _if_valid(key: str, text: str) -> Iterator[tuple[str, object]]:
    field = to_snake(_name(key))
    try:
        value = getattr(Settings.model_validate({field: text}), field)
    except ValidationError as error:
        _warn(f"Left out {key}, so its default counts: {error.errors()[0]['msg']}.")
    else:
        yield _name(key), json.loads(text) if key == _LEVELS else value


def _name(key: str) -> str:
    return to_camel(key.replace("-", "_"))
