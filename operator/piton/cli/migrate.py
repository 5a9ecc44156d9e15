"""`piton migrate-settings`."""

import json
from collections.abc import Iterator
from typing import IO, Any

import click
import yaml
from pydantic import ValidationError
from pydantic.alias_generators import to_camel, to_snake

from piton.api.settings import REFUSED, Settings

_CONFIGURATION = "volcano-scheduler.conf"
# What each means to Volcano when it is absent, which is not always Piton's default.
_FLAGS = {
    "presetVirtualDevice": False,
    "useClusterInfoManager": True,
    "prefer-previous-node": False,
}
_NUMBERS = ("grace-over-time", "super-pod-size", "reserve-nodes", "shared-tor-num")
# Volcano reads 0 as "use the default".
_NEVER_ZERO = ("super-pod-size", "reserve-nodes")
_VERSION, _LEVELS = "nslb-version", "resource-level-config"


@click.command("migrate-settings")
@click.argument("file", type=click.File("rb"))
def migrate_settings(file: IO[bytes]) -> None:
    """Turn Volcano's init-params into Helm values.

    FILE, or - for standard input, is the ConfigMap volcano-scheduler-configmap or the
    volcano-scheduler.conf in it.
    """
    configuration = _configuration(file)
    listed = configuration.get("configurations")
    entries = (
        (each for each in listed if isinstance(each, dict)) if isinstance(listed, list) else ()
    )
    params = next(
        (each.get("arguments") or {} for each in entries if each.get("name") == "init-params"), None
    )
    if not isinstance(params, dict):
        raise click.ClickException("the file has no configurations entry named init-params")
    settings = dict(_settings({str(key): value for key, value in params.items()}))
    size = settings.get("superPodSize", Settings.model_fields["super_pod_size"].default)
    if settings.get("reserveNodes", 0) >= size:
        del settings["reserveNodes"]
        click.echo(
            "Left out reserve-nodes: Volcano reads a whole super pod as the default.", err=True
        )
    if {"preempt", "reclaim"} & set(str(configuration.get("actions")).replace(",", " ").split()):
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
        raise click.ClickException(
            f"the file is not YAML: {' '.join(str(error).split())}"
        ) from None
    return found if isinstance(found, dict) else {}


def _settings(params: dict[str, object]) -> Iterator[tuple[str, Any]]:
    yield "defaultSubHealthyStrategy", "ignore"
    for key, if_absent in _FLAGS.items():
        on = params[key] in (True, "true") if key in params else if_absent
        # Piton can go on without ClusterD, which Volcano could not.
        yield _name(key), "auto" if on and key == "useClusterInfoManager" else on
    for key in (each for each in params if each not in _FLAGS):
        if key not in (*_NUMBERS, _VERSION, _LEVELS):
            click.echo(
                f"Left out {key}: {REFUSED.get(key, 'Piton has no such setting')}.", err=True
            )
        elif key not in _NEVER_ZERO or str(params[key]) != "0":
            yield from _checked(key, str(params[key]))
        else:
            click.echo(f"Left out {key}: Volcano reads 0 as the default.", err=True)


def _checked(key: str, text: str) -> Iterator[tuple[str, object]]:
    field = to_snake(_name(key))
    try:
        value = getattr(Settings.model_validate({field: text}), field)
    except ValidationError as error:
        click.echo(f"Left out {key}, so its default counts: {error.errors()[0]['msg']}.", err=True)
    else:
        yield _name(key), json.loads(text) if key == _LEVELS else value


def _name(key: str) -> str:
    return to_camel(key.replace("-", "_"))
