"""The result of one of the doctor's checks."""

from enum import StrEnum

from piton.api.base import Wire


class Outcome(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"
    UNKNOWN = "unknown"


class Result(Wire):
    check: str = ""
    """kubernetes, crds, rights, leader, schedulers, nodes, health, checks, queues or leftovers."""
    outcome: Outcome
    message: str
    fix: str | None = None
    nodes: tuple[str, ...] = ()


def ok(message: str) -> Result:
    return Result(outcome=Outcome.OK, message=message)


def problem(message: str, fix: str) -> Result:
    return Result(outcome=Outcome.PROBLEM, message=message, fix=fix)


def warning(message: str, fix: str) -> Result:
    return Result(outcome=Outcome.WARNING, message=message, fix=fix)


def unknown(right: str) -> Result:
    return Result(outcome=Outcome.UNKNOWN, message=f"You may not {right}.")
