"""Why a job cannot be run as it is written."""


class InvalidJobError(Exception):
    def __init__(self, code: str, problem: str) -> None:
        super().__init__(f"{code}: {problem}")
        self.code = code
        self.problem = problem
