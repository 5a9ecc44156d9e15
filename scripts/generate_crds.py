"""Write crds/, and the chart's rules, admission keys and values schema, from the code."""

import json
from pathlib import Path

import yaml
from pydantic.alias_generators import to_camel

from piton.api import names, rights
from piton.api.crds import definitions
from piton.api.devices import CONFIGURATION_KEYS
from piton.api.settings import Settings
from piton.api.share import SHARE_KEYS
from piton.cluster.hardware.families import BY_RESOURCE
from piton.workloads.ascendjob.advice import LABEL_VALUES
from piton.workloads.ascendjob.resolved_job import LEADERS

ROOT = Path(__file__).parent.parent
CRDS, CHART = ROOT / "crds", ROOT / "charts" / "piton"
_TYPES = {str: "string", int: "integer", bool: "boolean", list: "array", dict: "object"}
# Maps whose keys are the user's own.
_OPEN = ("resources", "labels", "nodeSelector")
_AMOUNTS = {"type": "object"}
_NARROWER = {
    # YAML reads 1.10 as 1.1, so such a tag must be quoted.
    "tag": {"type": ["string", "integer"]},
    "pullPolicy": {"enum": ["Always", "IfNotPresent", "Never"]},
    "port": {"minimum": 1024, "maximum": 65535},
    "hostPath": {"pattern": "^(/.*)?$"},
    "nodeSelector": {"additionalProperties": {"type": "string"}},
    "resources": {
        "properties": {"requests": _AMOUNTS, "limits": _AMOUNTS},
        "additionalProperties": False,
    },
    **{name: {"minimum": 0} for name in ("replicas", "runAsUser", "runAsGroup")},
}
HEADER = "# Generated from operator/piton/api by `make generate`. Do not edit.\n"


def rendered() -> dict[Path, str]:
    return {
        CRDS / name: HEADER + yaml.safe_dump(definition, sort_keys=False, width=100)
        for name, definition in definitions().items()
    }


def rule_files() -> dict[Path, str]:
    """The sandbox installs them too, so end-to-end tests run with the chart's rights."""
    scopes = {
        "cluster": rights.IN_THE_CLUSTER,
        "namespace": rights.IN_ITS_NAMESPACE,
        "viewer": rights.TO_VIEW,
        "job-viewer": rights.TO_VIEW_JOBS,
        "job-editor": rights.TO_EDIT_JOBS,
    }
    return {
        CHART / "files" / f"{scope}-rules.yaml": HEADER
        + yaml.safe_dump(
            [rule.to_wire() for rule in rules], sort_keys=False, default_flow_style=None
        )
        for scope, rules in scopes.items()
    }


def chip_annotations() -> dict[Path, str]:
    """The annotations that the chart's admission policy lets no user set."""
    keys = [*BY_RESOURCE, names.NPU_CORE, names.ASCEND_REAL, "huawei.com/kltDev"]
    keys += [names.PREDICATE_TIME, *CONFIGURATION_KEYS, *SHARE_KEYS.values()]
    return {CHART / "files" / "chip-annotations.yaml": HEADER + yaml.safe_dump({"keys": keys})}


def job_words() -> dict[Path, str]:
    """What the chart's warnings about a job compare it with."""
    choices = {key: [*map(str, values)] for key, values in LABEL_VALUES.items()}
    keys = [*choices, names.FAULT_RETRY_TIMES]
    words = {"leaders": LEADERS, "chips": [*BY_RESOURCE], "keys": keys, "choices": choices}
    return {CHART / "files" / "job-words.yaml": HEADER + yaml.safe_dump(words)}


def values_schema() -> str:
    schema = _schema_of(yaml.safe_load((CHART / "values.yaml").read_text()))
    settings = Settings.model_json_schema()
    fields = {to_camel(name): field for name, field in settings["properties"].items()}
    # Helm reads these as a boolean and a number, and the operator takes them so.
    fields["useClusterInfoManager"] = {"enum": ["auto", "true", "false", True, False]}
    fields["nslbVersion"] = {"enum": ["1.0", "2.0", 1, 2]}
    for name in ("faultyNodeConditions", "closedNodeConditions"):
        fields[name] |= {"type": ["array", "string"]}
    schema["properties"]["settings"] |= {"properties": fields}
    schema["properties"]["global"] = {"type": "object"}
    text = json.dumps(schema | {"definitions": settings["$defs"]}, indent=1)
    return text.replace("#/$defs/", "#/definitions/") + "\n"


def _schema_of(default, name=""):
    schema = {"type": _TYPES[type(default)]}
    if isinstance(default, dict) and name not in _OPEN:
        properties = {key: _schema_of(value, key) for key, value in default.items()}
        schema |= {"properties": properties, "additionalProperties": False}
    return schema | _NARROWER.get(name, {})


if __name__ == "__main__":
    for path, text in (rendered() | rule_files() | chip_annotations() | job_words()).items():
        path.write_text(text)
    (CHART / "values.schema.json").write_text(values_schema())
