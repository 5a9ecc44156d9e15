"""Write docs/reference.md from the names, settings, reasons, tables and metrics in the code."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from pydantic.alias_generators import to_camel

from piton.api import names
from piton.api.causes import CAUSES, Cause, upstream_name
from piton.api.codes import Code
from piton.api.metrics import METRICS
from piton.api.reasons import Reason
from piton.api.settings import REFUSED, Settings
from piton.api.strategies import STRATEGIES
from piton.cluster.hardware.families import FAMILIES

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
_END_OF_KEYS = "Not keys"
_OPENING = """\
<!-- Generated from operator/piton by `make generate`. Do not edit. -->

# Reference

[Settings](#settings) | [Labels and annotations](#labels-and-annotations) | [Reasons](#reasons) |
[Codes](#codes) | [Causes](#causes) | [Sub-health strategies](#sub-health-strategies) |
[Chip families](#chip-families) | [Metrics](#metrics)

## Settings

`nodeLostSeconds` in the Helm values (under `settings`) or in the file given to `piton run --config`
is the flag `--node-lost-seconds` and the variable `PITON_NODE_LOST_SECONDS`. A flag wins over a
variable, and that over the file. Settings are read at start.
"""
_CODES = """\
## Codes

Of the errors and warnings of [`piton check`](commands.md#check). Codes are stable. An error for
which the operator would fail a job has that
[reason](#what-is-wrong-with-a-job-in-specaccepted-or-after-jobvalidfailed) as its code, such as
`InvalidFramework`. The reasons `OtherScheduler`, `UnsupportedConstraint` and `PodGroupUnreadable`
are codes too. These are the others.
"""


def documented(owner) -> dict[str, list[tuple[str, str]]]:
    """By the comment above them: each constant of a module or an enum, with its docstring."""
    source = inspect.getsource(owner)
    lines, body = source.splitlines(), ast.parse(source).body
    body = body[0].body if inspect.isclass(owner) else body
    sections, title = {}, ""
    for statement, following in pairwise([*body, None]):
        if not isinstance(statement, ast.Assign):
            continue
        if (above := lines[statement.lineno - 2].strip()).startswith("# "):
            title = above.removeprefix("# ")
        if title == _END_OF_KEYS:
            break
        name = statement.targets[0].id
        if not isinstance(following, ast.Expr):
            raise SystemExit(f"{owner.__name__}.{name} needs a docstring, for docs/reference.md.")
        meaning = " ".join(following.value.value.split())
        sections.setdefault(title, []).append((f"`{getattr(owner, name)}`", meaning))
    return sections


def _table(header, rows) -> str:
    lines = (f"| {' | '.join(row)} |\n".replace("|  |", "| |") for row in rows)
    return f"| {' | '.join(header)} |\n{'|---' * len(header)}|\n{''.join(lines)}"


def _sections(noun, sections) -> Iterator[str]:
    for title, rows in sections.items():
        yield f"### {title}\n"
        yield _table((noun, "Meaning"), rows)


def _default(value) -> str:
    return "" if value in ("", {}) else f"`{json.dumps(value).strip(chr(34))}`"


def _ticks(*flags) -> list[str]:
    return ["Yes" if flag else "" for flag in flags]


def _causes() -> Iterator[str]:
    yield "## Causes\n\nOf an incident. The cause is also the reason of the condition `Restarted`."
    yield "[Recovery](recovery.md) says which labels a restart needs.\n"
    header = ("Spends `backoffLimit`", "Avoids the node", "Pauses first", "Queues again")
    meanings = dict(documented(Cause)[""])
    rows = (
        (
            f"`{cause}`",
            meanings[f"`{cause}`"],
            *_ticks(row.spends_backoff_limit, row.avoids_node, row.pauses, row.gives_up_turn),
            f"`{upstream_name(cause)}`" if row.upstream_name else "",
        )
        for cause, row in CAUSES.items()
    )
    yield _table(("Cause", "Meaning", *header, "MindCluster's name"), rows)


def _strategies() -> Iterator[str]:
    yield f"## Sub-health strategies\n\nThe values of label `{names.SUB_HEALTHY_STRATEGY}`.\n"
    header = ("Stays on slow hardware", "Saves its state before a restart", "Starts a spare pod")
    rows = (
        (f"`{name}`", *_ticks(row.tolerates_sub_health, row.checkpoints, row.starts_spare))
        for name, row in STRATEGIES.items()
    )
    yield _table(("Strategy", *header), rows)


def _families() -> Iterator[str]:
    yield "## Chip families\n\nSee [Hardware](hardware.md) for the kinds in each.\n"
    header = ("Whose labels decide the kind", "Static vNPUs")
    rows = (
        (
            f"`{family.resource}`",
            "The node's" if row.node_chooses_kind else "The job's",
            *_ticks(row.has_static_vnpus),
            ", ".join(f"`{each}`" for each in row.ring_controllers),
        )
        for family, row in FAMILIES.items()
    )
    yield _table(("Resource", *header, f"`{names.RING_CONTROLLER}`, for dynamic vNPUs"), rows)


def _parts() -> Iterator[str]:
    yield _OPENING
    fields = Settings.model_fields.items()
    settings = ((f"`{to_camel(n)}`", _default(f.default), f.description) for n, f in fields)
    yield _table(("Setting", "Default", "Meaning"), settings)
    yield "An unknown setting is an error, and so are these of MindCluster's:\n"
    yield _table(("Setting", "Why"), ((f"`{k}`", f"{v.capitalize()}.") for k, v in REFUSED.items()))
    yield "## Labels and annotations\n"
    yield from _sections("Key", documented(names))
    yield "## Reasons\n\nOf conditions and Events. Reasons are stable, and messages are not.\n"
    yield from _sections("Reason", documented(Reason))
    yield _CODES
    yield from _sections("Code", documented(Code))
    yield from _causes()
    yield from _strategies()
    yield from _families()
    yield "## Metrics\n\nSee [Monitoring](monitoring.md#metrics).\n"
    metrics = (
        (f"`{name}`", kind, ", ".join(f"`{each}`" for each in labels.split()), meaning)
        for name, (kind, labels, meaning) in METRICS.items()
    )
    yield _table(("Metric", "Type", "Labels", "Meaning"), metrics)


def reference() -> str:
    return "\n".join(_parts())


if __name__ == "__main__":
    PAGE.write_text(reference())
