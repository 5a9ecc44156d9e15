"""ConfigMap `piton-evidence-<job>`: what was known of a job's last crashes and hangs.

Each has a name such as `crash-3`, and under it the keys `crash-3.json` for the facts,
`crash-3.ranks` for a table of all ranks, and `crash-3.rank-5.log` for each log.
"""

from collections.abc import Mapping
from contextlib import suppress

from pydantic import ValidationError

from piton.api import names
from piton.api.base import Key, MicroTime, Time, Wire
from piton.api.causes import Cause
from piton.api.logs import Tail
from piton.api.text import plain

INCIDENTS_KEPT, PODS_KEPT = 3, 8
_BYTES_PER_INCIDENT = 250 * 1024 // INCIDENTS_KEPT
_TABLE_BYTES, _TERMINATION_MESSAGE_BYTES = 48 * 1024, 1024
_LONGEST_LINE, _LONGEST_NAME = 600, 253


class PodEvidence(Wire):
    rank: int
    pod: str
    node: str
    container: str
    exit_code: int | None = None
    exit_reason: str | None = None
    """Such as OOMKilled."""
    finished_at: Time | None = None
    termination_message: str | None = None


class Evidence(Wire):
    cause: Cause
    attempt: int
    incident: int | None = None
    """None for a hang that was only warned of."""
    time: MicroTime
    message: str
    failed_first: int | None = None
    """The rank, if one clearly did."""
    pods: tuple[PodEvidence, ...] = ()
    """The pods whose logs were read, the most suspect first."""

    @property
    def name(self) -> str:
        """A restart for a hang replaces the evidence of its warning."""
        return f"hang-{self.attempt}" if self.cause is Cause.HUNG else f"crash-{self.incident}"

    def log_key(self, rank: int) -> str:
        return f"{self.name}.rank-{rank}.log"


def evidence_key(job: Key) -> Key:
    return Key(job.namespace, (names.EVIDENCE_PREFIX + job.name)[:_LONGEST_NAME].rstrip(".-"))


def termination_text(message: str) -> str | None:
    return _last_lines(message.splitlines(), _TERMINATION_MESSAGE_BYTES).rstrip() or None


def entries(evidence: Evidence, table: str, tails: Mapping[int, Tail]) -> dict[str, str]:
    """The ConfigMap's keys for one incident. The logs share the room that the facts leave."""
    facts = evidence.model_dump_json(by_alias=True, exclude_none=True, indent=1) + "\n"
    table = table[: table.rfind("\n", 0, _TABLE_BYTES) + 1]
    room = (_BYTES_PER_INCIDENT - len(facts.encode()) - len(table)) // max(len(tails), 1)
    logs = {
        evidence.log_key(rank): _last_lines([" ".join(line) for line in tail.lines], room)
        for rank, tail in tails.items()
    }
    return {f"{evidence.name}.json": facts, f"{evidence.name}.ranks": table, **logs}


def stored_in(data: Mapping[str, str]) -> list[Evidence]:
    """Oldest first. The namespace's users can edit the ConfigMap, so bad entries are skipped."""
    found = []
    for text in (text for key, text in data.items() if key.endswith(".json")):
        with suppress(ValidationError):
            found.append(Evidence.model_validate_json(text))
    return sorted(found, key=lambda each: each.time)


def as_patch(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str | None]:
    """A merge patch that adds one incident's `entries`, and drops all but the two before it."""
    (added,) = stored_in(new)
    kept = [each.name for each in stored_in(old) if each.name != added.name][1 - INCIDENTS_KEPT :]
    return {**{key: None for key in old if key.partition(".")[0] not in kept}, **new}


def _last_lines(lines: list[str], most_bytes: int) -> str:
    """A long line, such as a progress bar's, keeps its start and its end."""
    kept, half = [], _LONGEST_LINE // 2
    for line in reversed(lines):
        short = line if len(line) <= _LONGEST_LINE else f"{line[:half]} ... {line[-half:]}"
        text = plain(short.rstrip("\r").expandtabs()) + "\n"
        if (most_bytes := most_bytes - len(text.encode())) < 0:
            break
        kept.append(text)
    return "".join(reversed(kept))
