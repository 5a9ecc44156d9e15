"""Applies the Gang CRD. Helm never upgrades a CRD, and an old one would drop our new fields."""

import logging

from piton.api import names
from piton.api.crds import definitions
from piton.api.resources import DEFINITION
from piton.kube.client import ApiError, Client, or_none, retrying

logger = logging.getLogger(__name__)


async def apply_definition(client: Client, *, overwrite: bool) -> None:
    """Only a leader overwrites it, so that an older standby cannot undo an upgrade."""
    definition = definitions()["gangs.yaml"]
    path = DEFINITION.path(name=definition["metadata"]["name"])
    versions = definition["spec"]["versions"]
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
        logger.warning("Could not apply the Gang CRD, so apply crds/ after each upgrade: %s", error)
