"""Applies Piton's own CRDs. Helm never upgrades one, and an old one would drop our new fields."""

import logging

from piton.api import names
from piton.api.crds import definitions
from piton.api.resources import DEFINITION, OURS, Resource
from piton.kube.client import ApiError, Client, or_none, retrying

logger = logging.getLogger(__name__)


async def apply_definition(client: Client, *, overwrite: bool) -> None:
    """Only a leader overwrites them, so that an older standby cannot undo an upgrade."""
    for resource in OURS:
        await _apply(client, resource, overwrite=overwrite)


async def _apply(client: Client, resource: Resource, *, overwrite: bool) -> None:
    definition = definitions()[f"{resource.plural}.yaml"]
    path, versions = DEFINITION.path(name=resource.crd_name), definition["spec"]["versions"]
    try:
        stored = await or_none(client.call("GET", path))
        if stored and (not overwrite or stored["spec"]["versions"] == versions):
            return
        await retrying(client.call_once)(
            "PATCH", path, definition, "apply", fieldManager=names.FIELD_MANAGER, force="true"
        )
    except ApiError as error:
        if error.transient:
            raise
        advice = "so apply crds/ after each upgrade"
        logger.warning("Could not apply the %s CRD, %s: %s", resource.kind, advice, error)
