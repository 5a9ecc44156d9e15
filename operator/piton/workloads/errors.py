"""Why a job cannot be run as it is written."""

from collections.abc import Sequence

from piton.api.gang import Notice
from piton.api.paths import Path
from piton.api.reasons import Reason
from piton.cluster.wording import first_few


class InvalidJobError(Exception):
    def __init__(self, code: Reason, problem: str, path: Path = ()) -> None:
        super().__init__(f"{code}: {problem}")
        self.code = code
        self.problem = problem
        self.path = path


def unsupported(constraints: Sequence[str]) -> Notice:
    return Notice(
        reason=Reason.UNSUPPORTED_CONSTRAINT,
        message=f"Piton cannot honour {first_few(constraints)}, and will not ignore a hard"
        " constraint. Remove it to start the job.",
    )
