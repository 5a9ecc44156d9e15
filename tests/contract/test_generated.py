"""What is generated from the code, or describes it, is up to date."""

import ast
import re

from piton.api.reasons import Reason
from piton.cli.main import main
from scripts.generate_crds import (
    CHART,
    CRDS,
    chip_annotations,
    job_words,
    rendered,
    rule_files,
    values_schema,
)
from scripts.generate_output_schema import SCHEMA, output_schema
from scripts.generate_reference import PAGE, reference
from tests.support.objects import ROOT

SOURCES = sorted((ROOT / "operator" / "piton").rglob("*.py"))
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]


def test_crds_match_the_models():
    stored = {path: path.read_text() for path in CRDS.rglob("*.yaml")}
    assert stored == rendered(), "run: make generate"


def test_the_chart_and_the_reference_match_the_code():
    wanted = rule_files() | {CHART / "values.schema.json": values_schema(), PAGE: reference()}
    wanted |= chip_annotations() | job_words() | {SCHEMA: output_schema()}
    assert {path: path.read_text() for path in wanted} == wanted, "run: make generate"


def trees():
    return (ast.parse(path.read_text()) for path in SOURCES if path.parent.name != "api")


def test_no_reason_or_key_gets_past_the_reference():
    nodes = [node for tree in trees() for node in ast.walk(tree)]
    reasons = [
        node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "reason"
    ]
    updates = [
        n.args[2]
        for n in nodes
        if isinstance(n, ast.Call) and ast.unparse(n.func) == "ConditionUpdate"
    ]
    assert [
        each.value for each in reasons + updates if isinstance(each, ast.Constant) and each.value
    ] == []
    texts = (n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))
    assert [each for each in texts if re.fullmatch(r"(piton\.sh/|yarn\.)[\w.-]+", each)] == []


def test_every_reason_is_given_somewhere():
    used = {
        ast.unparse(n) for tree in trees() for n in ast.walk(tree) if isinstance(n, ast.Attribute)
    }
    assert [each for each in Reason if f"Reason.{each.name}" not in used] == []


def test_every_command_is_documented():
    page = (ROOT / "docs" / "commands.md").read_text()
    assert [name for name in main.commands if f"piton {name}" not in page] == []


def test_every_source_file_that_a_page_names_exists():
    files = [
        path.as_posix() for top in ("operator", "tests") for path in ROOT.glob(f"{top}/**/*.py")
    ]
    for page in ROOT.glob("docs/*.md"):
        for name in re.findall(r"`(\w+/[\w/]+\.py)`", page.read_text()):
            assert (ROOT / name).exists() or any(f.endswith(f"/{name}") for f in files), (
                page,
                name,
            )


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles}


def test_every_link_leads_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            assert not anchor or anchor in anchors(target), (page.name, file, anchor)
