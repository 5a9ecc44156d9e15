"""CustomResourceDefinitions, derived from the models. `make generate` writes them to `crds/`."""

from functools import cache

from pydantic import BaseModel

from piton.api import resources
from piton.api.ascendjob import AscendJob
from piton.api.base import Json
from piton.api.gang import Gang
from piton.api.volcano import PodGroup, Queue

_KEPT = {"type", "format", "enum", "required", "description", "x-kubernetes-int-or-string"}


def _structural(schema: Json, definitions: Json) -> Json:
    """Kubernetes takes no references or unions, and a default would be stored in the object."""
    if "anyOf" in schema:
        (only,) = (choice for choice in schema["anyOf"] if choice.get("type") != "null")
        schema = only | schema
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    result = {key: value for key, value in schema.items() if key in _KEPT}
    if "items" in schema:
        result["items"] = _structural(schema["items"], definitions)
    if "properties" in schema:
        fields = schema["properties"].items()
        result["properties"] = {name: _structural(field, definitions) for name, field in fields}
    elif schema.get("additionalProperties") is True:
        result["x-kubernetes-preserve-unknown-fields"] = True
    elif "additionalProperties" in schema:
        result["additionalProperties"] = _structural(schema["additionalProperties"], definitions)
    return result


def _definition(
    resource: resources.Resource,
    model: type[BaseModel],
    columns: dict[str, tuple[str, str]],
    *,
    short_name: str = "",
    status_subresource: bool = False,
) -> Json:
    schema = model.model_json_schema()
    columns = columns | {"Age": ("date", ".metadata.creationTimestamp")}
    version = {
        "name": resource.version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}} if status_subresource else {},
        "additionalPrinterColumns": [
            {"name": name, "type": kind, "jsonPath": path} for name, (kind, path) in columns.items()
        ],
        "schema": {"openAPIV3Schema": _structural(schema, schema["$defs"])},
    }
    names = {
        "kind": resource.kind,
        "listKind": f"{resource.kind}List",
        "plural": resource.plural,
        "singular": resource.kind.lower(),
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{resource.group}"},
        "spec": {
            "group": resource.group,
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "names": names | ({"shortNames": [short_name]} if short_name else {}),
            "versions": [version],
        },
    }


def job_schema() -> Json:
    schema: Json = definitions()["compat/ascendjobs.yaml"]["spec"]["versions"][0]["schema"]
    return dict(schema["openAPIV3Schema"])


@cache
def definitions() -> dict[str, Json]:
    """Every CRD, by its path under `crds/`."""
    phase = {"Phase": ("string", ".status.phase")}
    return {
        "gangs.yaml": _definition(
            resources.GANG,
            Gang,
            phase
            | {"Attempt": ("integer", ".status.attempt"), "Reason": ("string", ".status.reason")},
        ),
        "compat/ascendjobs.yaml": _definition(
            resources.ASCEND_JOB,
            AscendJob,
            {
                "State": ("string", ".status.conditions[-1:].type"),
                "Scheduling": ("string", '.status.conditions[?(@.type=="Scheduled")].reason'),
            },
            short_name="acjob",
            status_subresource=True,
        ),
        "compat/podgroups.yaml": _definition(
            resources.POD_GROUP,
            PodGroup,
            phase
            | {
                "MinMember": ("integer", ".spec.minMember"),
                "Running": ("integer", ".status.running"),
            },
            short_name="pg",
        ),
        "compat/queues.yaml": _definition(
            resources.QUEUE,
            Queue,
            {"State": ("string", ".status.state")},
            short_name="q",
            status_subresource=True,
        ),
    }
