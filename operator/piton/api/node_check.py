"""The pair check: what a Gang asks for, and what annotation `piton.sh/check-result` holds."""

from enum import StrEnum

from pydantic import Field, ValidationError

from piton.api.base import MicroTime, Wire

MOST_ROUNDS = 3
"""The third is only for a node that lacked a partner, or whose first partner seems bad too."""


class Verdict(StrEnum):
    PASSED = "Passed"
    FAILED = "Failed"
    INCONCLUSIVE = "Inconclusive"


class CheckRequest(Wire):
    """The gang holds its seats until each of these nodes has a verdict that is newer."""

    nodes: tuple[str, ...] = ()
    """Empty once the wait is over."""
    since: MicroTime
    ended_at: MicroTime | None = None
    sets_left: int = 0
    """How many more sets of nodes are checked before the job starts regardless."""
    waiting_since: MicroTime | None = None
    """The gang's place in the queue, which it gets back if it must then wait for another node."""


class Pair(Wire):
    round: int
    nodes: tuple[str, ...]
    is_far: bool = False
    """Its nodes are in different super pods or under different switches, so it is not timed."""
    verdict: Verdict | None = None
    """None while its job runs."""
    detail: str = ""
    seconds: float | None = None


class Check(Wire):
    """A check under way. It is stored on the first of its nodes, before its jobs are made."""

    nodes: tuple[str, ...]
    """Those that await a verdict. The pairs may have borrowed others."""
    gang: str = ""
    """The gang that lends its seats, as `namespace/name`."""
    began_at: MicroTime
    round_began_at: MicroTime
    pairs: tuple[Pair, ...] = ()
    ended_at: MicroTime | None = None
    """From then on the verdicts are fixed, and only remain to be written."""
    verdicts: dict[str, Verdict] = Field(default_factory=dict)
    spoiled: str = ""
    """Why no node is blamed."""

    @property
    def round(self) -> int:
        return self.pairs[-1].round if self.pairs else 0

    @property
    def members(self) -> set[str]:
        return {*self.nodes, *(node for pair in self.pairs for node in pair.nodes)}

    def pairs_of(self, node: str) -> list[Pair]:
        return [pair for pair in self.pairs if node in pair.nodes]


class CheckResult(Wire):
    verdict: Verdict | None = None
    """A node that has failed takes no pods until `piton release`."""
    time: MicroTime = 0
    partners: tuple[str, ...] = ()
    message: str = ""
    boot_id: str = Field("", alias="bootID")
    due: str = ""
    """Why the node is closed until it has been checked, such as "a reboot"."""
    due_since: MicroTime | None = None
    """None while the fault that made it due lasts."""
    cleared_at: MicroTime = 0
    """The node's points up to this time no longer count."""
    acquitted_at: MicroTime = 0
    """When a pass last cleared the node as a suspect."""
    check: Check | None = None

    @staticmethod
    def read(text: str | None) -> "CheckResult":
        try:
            return CheckResult.model_validate_json(text) if text else _UNCHECKED
        except ValidationError:
            return _UNCHECKED

    @property
    def text(self) -> str | None:
        text = self.model_dump_json(by_alias=True, exclude_defaults=True)
        return None if text == "{}" else text


_UNCHECKED = CheckResult()
