"""Failures that are the user's to read, not a programmer's."""

import sys
from importlib.util import find_spec

EXTRA_MODULES = ("filelock", "platformdirs", "rattler", "trustme")


class SandboxError(Exception):
    """The message says what went wrong and, where it can, what would help."""


def require_linux() -> None:
    if sys.platform != "linux":
        raise SandboxError("The sandbox runs on Linux only.")


def require_extra() -> None:
    """The package imports without the extra, so that its absence can be explained."""
    if any(find_spec(module) is None for module in EXTRA_MODULES):
        raise SandboxError("The sandbox needs its extra: pip install 'piton-operator[sandbox]'")
