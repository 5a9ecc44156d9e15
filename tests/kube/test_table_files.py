"""Storage has no preconditions, and can hang at any step of a write."""

from contextlib import suppress

import pytest

from piton.api.base import Key
from piton.cluster.actions import TableStamp, WriteTable
from piton.kube.files import write_table
from piton.kube.writer import OutdatedError


def table(text, version):
    return WriteTable(Key("default", "train"), text, TableStamp("members", version))


def stored(root):
    return {path.name: path.read_text() for path in (root / "default.train").iterdir()}


@pytest.mark.parametrize("checks_passed", [1, 2, 3])
def test_a_leader_that_stalls_after_any_check_cannot_undo_the_next(tmp_path, checks_passed):
    checks = 0

    def guard():
        nonlocal checks
        checks += 1
        if checks > checks_passed:
            raise OutdatedError
        if checks == checks_passed:
            write_table(tmp_path, table("new", 2), lambda: None)

    with pytest.raises((OutdatedError, FileNotFoundError)):
        write_table(tmp_path, table("old", 1), guard)
    assert stored(tmp_path) == {"hccl.json": "new", "version": "2"}


def test_a_deposed_leader_removes_no_table(tmp_path):
    def refuse():
        raise OutdatedError

    write_table(tmp_path, table("new", 2), lambda: None)
    with suppress(OutdatedError):
        write_table(tmp_path, table(None, 0), refuse)
    assert stored(tmp_path)["hccl.json"] == "new"
