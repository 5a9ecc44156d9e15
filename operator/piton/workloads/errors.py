"""Why a job cannot be run as it is written."""

from collections.abc import Iterable, Sequence

from piton.api.gang import Notice
from piton.api.paths import Path, Remark
from piton.api.reasons import Reason
from piton.cluster.wording import first_few

_ERRORS_NAMED = 8


class InvalidJobError(Exception):
    """Its text begins with the first error's code, which tools read."""

    def __init__(
        self, code: Reason, problem: str, path: Path = (), others: Sequence[Remark] = ()
    ) -> None:
        self.code = code
        self.errors = (Remark(path, problem, code), *others)
        named = (f"{each.code}: {each.text}" for each in self.errors[1:_ERRORS_NAMED])
        left_out = len(self.errors) - _ERRORS_NAMED
        rest = [f"piton check lists {left_out} more."] if left_out > 0 else []
        self.problem = " ".join([problem, *named, *rest])
        super().__init__(f"{code}: {self.problem}")


def refuse(errors: Iterable[Remark]) -> None:
    """Raises InvalidJobError if there are any."""
    if found := list(errors):
        path, problem, code = found[0]
        raise InvalidJobError(Reason(code), problem, path, found[1:])


def unsupported(constraints: Sequence[str]) -> Notice:
    return Notice(
        reason=Reason.UNSUPPORTED_CONSTRAINT,
        message=f"Piton cannot honour {first_few(constraints)}, and will not ignore a hard"
        " constraint. Remove it to start the job.",
    )
