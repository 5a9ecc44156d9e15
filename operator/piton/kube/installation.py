"""Reads how Piton is installed. Each function gives None for what the user may not see."""

import asyncio

from piton.api import names, resources, rights
from piton.api.base import Json, Key, key_of
from piton.api.rights import Right
from piton.api.settings import Settings
from piton.kube.client import Client, or_none
from piton.kube.election import leases

_HIDDEN = (403, 404)
_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_REVIEWS_AT_ONCE = 8


async def visible_leases(client: Client) -> list[Json] | None:
    if (found := await or_none(leases(client), _HIDDEN)) is not None:
        return found
    path = resources.LEASE.path(names.USUAL_NAMESPACE, names.LEASE)
    return [usual] if (usual := await or_none(client.call("GET", path), _HIDDEN)) else None


async def gang_definition(client: Client) -> Json | None:
    name = f"{resources.GANG.plural}.{resources.GANG.group}"
    return await or_none(client.call("GET", resources.DEFINITION.path(name=name)), _HIDDEN)


async def operator_accounts(client: Client, namespace: str) -> list[Key] | None:
    """The ServiceAccounts that Piton may run as. Those in the Lease's namespace come first."""
    path, own = resources.SERVICE_ACCOUNT.path, f"metadata.name={names.FIELD_MANAGER}"
    chart = names.OPERATOR_SELECTOR
    labelled = await or_none(client.call("GET", path(), labelSelector=chart), _HIDDEN)
    named = await or_none(client.call("GET", path(namespace), fieldSelector=own), _HIDDEN)
    if not (lists := [each["items"] for each in (labelled, named) if each]):
        return None
    found = (key_of(each) for items in lists for each in items)
    return sorted(found, key=lambda each: each.namespace != namespace)


async def denied_rights(
    client: Client, account: Key, lease_namespace: str, settings: Settings
) -> list[Right] | None:
    """The rights that the account lacks. A SubjectAccessReview is a POST, but stores nothing."""
    places = {"": rights.needed_in_the_cluster(settings), lease_namespace: rights.IN_ITS_NAMESPACE}
    needed = [(r, place) for place in places for rule in places[place] for r in rule.rights()]
    slots, everyone = asyncio.Semaphore(_REVIEWS_AT_ONCE), "system:serviceaccounts"
    who = {
        "user": f"system:serviceaccount:{account.namespace}:{account.name}",
        "groups": ["system:authenticated", everyone, f"{everyone}:{account.namespace}"],
    }

    async def allows(right: Right, namespace: str) -> bool:
        resource, _, subresource = right.resource.partition("/")
        what = {"resource": resource, "subresource": subresource, "namespace": namespace}
        review = {"spec": who | {"resourceAttributes": right._asdict() | what}}
        async with slots:
            return bool((await client.call("POST", _REVIEWS, review))["status"]["allowed"])

    if await or_none(allows(*needed[0]), _HIDDEN) is None:
        return None
    verdicts = await asyncio.gather(*(allows(*each) for each in needed))
    return [right for (right, _), allowed in zip(needed, verdicts, strict=True) if not allowed]
