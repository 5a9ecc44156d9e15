"""CustomResourceDefinitions, derived from the models. `make generate` writes them to `crds/`."""

from functools import cache

from pydantic import BaseModel

from piton.api.accounting import DailyUsage, JobRecord
from piton.api.ascendjob import AscendJob
from piton.api.base import Json
from piton.api.gang import Gang
from piton.api.resources import (
    ASCEND_JOB,
    DAILY_USAGE,
    GANG,
    HYPER_NODE,
    JOB_RECORD,
    POD_GROUP,
    QUEUE,
    Resource,
)
from piton.api.topology import HyperNode
from piton.api.volcano import PodGroup, Queue

_KEPT_KEYS = {"type", "format", "enum", "required", "description", "x-kubernetes-int-or-string"}

# The columns of `kubectl get`: each heading, with its type and JSON path.
_GANG_COLUMNS = {
    "Phase": ("string", ".status.phase"),
    "Attempt": ("integer", ".status.attempt"),
    "Reason": ("string", ".status.reason"),
}
_RECORD_COLUMNS = {
    "Job": ("string", ".status.job"),
    "State": ("string", ".status.state"),
    "Queue": ("string", ".status.queue"),
    "Chips": ("number", ".status.chips"),
}
_JOB_COLUMNS = {
    "State": ("string", ".status.conditions[-1:].type"),
    "Reason": ("string", ".status.reason"),
    "Queue": ("string", ".status.queue"),
    "Chips": ("number", ".status.chips"),
    "Restarts": ("integer", ".status.restarts"),
}
_POD_GROUP_COLUMNS = {
    "Phase": ("string", ".status.phase"),
    "MinMember": ("integer", ".spec.minMember"),
    "Running": ("integer", ".status.running"),
}
_QUEUE_COLUMNS = {"State": ("string", ".status.state")}
_HYPER_NODE_COLUMNS = {"Tier": ("integer", ".spec.tier"), "TierName": ("string", ".spec.tierName")}


def _structural(schema: Json, definitions: Json) -> Json:
    """Drop references and unions, which a CRD forbids, and defaults, which would get stored."""
    if "anyOf" in schema:
        (only,) = (choice for choice in schema["anyOf"] if choice.get("type") != "null")
        schema = only | schema
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    result = {key: value for key, value in schema.items() if key in _KEPT_KEYS}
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
    resource: Resource,
    model: type[BaseModel],
    columns: dict[str, tuple[str, str]],
    short_name: str = "",
    *,
    has_status: bool = False,
) -> Json:
    schema = model.model_json_schema()
    columns = columns | {"Age": ("date", ".metadata.creationTimestamp")}
    version = {
        "name": resource.version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}} if has_status else {},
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


def served_schema(resource: Resource) -> Json:
    (crd,) = (
        each for each in definitions().values() if each["spec"]["names"]["kind"] == resource.kind
    )
    schema: Json = crd["spec"]["versions"][0]["schema"]
    return dict(schema["openAPIV3Schema"])


@cache
def definitions() -> dict[str, Json]:
    """Every CRD, by its path under `crds/`."""
    return {
        "gangs.yaml": _definition(GANG, Gang, _GANG_COLUMNS),
        "jobrecords.yaml": _definition(JOB_RECORD, JobRecord, _RECORD_COLUMNS),
        "dailyusages.yaml": _definition(DAILY_USAGE, DailyUsage, {}),
        "compat/ascendjobs.yaml": _definition(
            ASCEND_JOB, AscendJob, _JOB_COLUMNS, "acjob", has_status=True
        ),
        "compat/hypernodes.yaml": _definition(
            HYPER_NODE, HyperNode, _HYPER_NODE_COLUMNS, "hn", has_status=True
        ),
        "compat/podgroups.yaml": _definition(POD_GROUP, PodGroup, _POD_GROUP_COLUMNS, "pg"),
        "compat/queues.yaml": _definition(QUEUE, Queue, _QUEUE_COLUMNS, "q", has_status=True),
    }
