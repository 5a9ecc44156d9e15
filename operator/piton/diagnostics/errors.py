"""The error that ends a command, in a file of its own so that `piton --help` loads little."""


class NoAnswerError(Exception):
    """The command cannot answer. The message says why to the user, in one line."""
