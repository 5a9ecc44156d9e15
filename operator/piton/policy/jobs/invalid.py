"""Why a job cannot be run as it is written."""

from piton.api.paths import Path
from piton.api.reasons import Reason


class InvalidJobError(Exception):
    def __init__(self, code: Reason, problem: str, path: Path = ()) -> None:
        super().__init__(f"{code}: {problem}")
        self.code = code
        self.problem = problem
        self.path = path
