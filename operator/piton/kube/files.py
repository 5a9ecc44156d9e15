"""Rank tables as files on shared storage."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from piton.api import names
from piton.api.devices import members_in
from piton.cluster.actions import WriteTable

_DRAFT_PREFIX = ".piton-"


def write_table(root: str, action: WriteTable, guard: Callable[[], None]) -> None:
    """Write the table, then its version, so that whoever sees the new version finds the new table.

    Storage can hang at any step, so `guard` runs before each change, and raises to forbid it."""
    directory = Path(root) / f"{action.key.namespace}.{action.key.name}"
    if directory.parent != Path(root):
        raise OSError(f"{action.key.name} is not a name")
    # Pods can write to this storage too, and must not be able to point us elsewhere.
    if directory.is_symlink():
        raise OSError(f"{directory} is a symbolic link")
    guard()
    # A former leader may be stalled just before its rename. Without its draft, that rename fails.
    for draft in directory.glob(f"{_DRAFT_PREFIX}*"):
        if not draft.is_dir():
            draft.unlink(missing_ok=True)
    if action.text is None:
        guard()
        (directory / names.RANK_TABLE_KEY).unlink(missing_ok=True)
        return
    if not directory.is_dir():
        directory.mkdir()
        directory.chmod(0o755)
    table, version = directory / names.RANK_TABLE_KEY, directory / "version"
    stored = _read(table, size_below=2 * len(action.text)) if action.inherited else None
    if stored is not None and members_in(stored) == members_in(action.text):
        return
    _replace(table, action.text, guard)
    if action.stamp.members or not version.exists():
        _replace(version, str(action.stamp.version), guard)


def _read(path: Path, size_below: int) -> bytes | None:
    """Pods can put anything here, so only a regular file of a plausible size is read."""
    is_safe = path.is_file() and not path.is_symlink() and path.stat().st_size < size_below
    return path.read_bytes() if is_safe else None


def _replace(path: Path, text: str, guard: Callable[[], None]) -> None:
    """Write a draft and rename it, so that nobody reads half a file."""
    content = text.encode()
    if _read(path, size_below=len(content) + 1) == content:
        return
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=_DRAFT_PREFIX, delete=False) as file:
        temporary = Path(file.name)
        try:
            file.write(content)
            file.close()
            temporary.chmod(0o644)
            guard()
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
