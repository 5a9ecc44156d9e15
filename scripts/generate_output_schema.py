"""Write docs/output.schema.json: what each command prints with `-o json`."""

import json
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from piton.diagnostics.check.review import Reviews
from piton.diagnostics.doctor.diagnosis import Diagnosis
from piton.diagnostics.explain.explanation import Explanation, Waits
from piton.diagnostics.explain.trials import Trials
from piton.diagnostics.history import History
from piton.diagnostics.nodes import ChipMap
from piton.diagnostics.queues import Queues
from piton.diagnostics.timeline import Timeline
from piton.diagnostics.usage import Usage

SCHEMA = Path(__file__).parent.parent / "docs" / "output.schema.json"
OUTPUTS = {
    "check": Reviews,
    "explain": Waits,
    "explain JOB": Explanation,
    "explain -f": Trials,
    "nodes": ChipMap,
    "queues": Queues,
    "timeline": Timeline,
    "history": History,
    "usage": Usage,
    "doctor": Diagnosis,
}


class _AsPrinted(GenerateJsonSchema):
    """A field with no value is left out of the output, so no type allows null."""

    def nullable_schema(self, schema):
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema):
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, _):
        return False


def output_schema() -> str:
    models = [(each, "serialization") for each in OUTPUTS.values()]
    references, schema = models_json_schema(models, schema_generator=_AsPrinted)
    commands = (
        {"title": f"piton {name}", **references[model, "serialization"]}
        for name, model in OUTPUTS.items()
    )
    comment = "Generated from operator/piton/diagnostics by `make generate`. Do not edit."
    return json.dumps({"$comment": comment, "anyOf": list(commands), **schema}, indent=1) + "\n"


if __name__ == "__main__":
    SCHEMA.write_text(output_schema())
