"""What is generated from the code, or describes it, is up to date."""

from pydantic.alias_generators import to_camel

from piton.api.settings import Settings
from scripts.generate_crds import CHART, CRDS, rendered, values_schema
from tests.support.objects import ROOT


def test_crds_match_the_models():
    stored = {path: path.read_text() for path in CRDS.rglob("*.yaml")}
    assert stored == rendered(), "run: make crds"


def test_the_values_schema_matches_the_settings():
    assert (CHART / "values.schema.json").read_text() == values_schema(), "run: make crds"


def test_every_setting_is_documented_with_its_default():
    page = (ROOT / "docs" / "settings.md").read_text()
    for name, field in Settings.model_fields.items():
        default = f" `{field.default}` |" if field.default else ""
        assert f"| `{to_camel(name)}` |{default}" in page
