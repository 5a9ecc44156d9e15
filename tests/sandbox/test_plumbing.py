import asyncio
import signal
import subprocess
from pathlib import Path

import pytest

from piton_sandbox import SandboxError
from piton_sandbox.api import Json, catch_up
from piton_sandbox.lifecycle import take_down
from piton_sandbox.workers import Workers
from piton_sandbox.workspace import Workspace


def item(uid: str, version: str) -> Json:
    return {"metadata": {"uid": uid, "resourceVersion": version}}


def test_a_new_list_gives_what_the_watch_missed() -> None:
    known = {uid: item(uid, "1") for uid in ("same", "changed", "gone")}
    items = [item("same", "1"), item("changed", "2"), item("new", "3")]
    events = catch_up(known, {"apiVersion": "v1", "kind": "PodList", "items": items})
    assert [(change, each["metadata"]["uid"]) for change, each in events] == [
        ("DELETED", "gone"),
        ("MODIFIED", "changed"),
        ("ADDED", "new"),
    ]


async def test_failed_work_is_tried_again() -> None:
    failures, done = [RuntimeError()], asyncio.Event()

    async def work(_: str) -> None:
        if failures:
            raise failures.pop()
        done.set()

    workers = Workers(work)
    workers.wake("pod")
    await asyncio.wait_for(done.wait(), 10)
    await workers.close()


def test_a_directory_of_someone_elses_is_refused(tmp_path: Path) -> None:
    theirs = tmp_path / "cluster/kubeconfig"
    theirs.parent.mkdir()
    theirs.write_text("mine")
    with pytest.raises(SandboxError, match="not a sandbox's"), Workspace(tmp_path).claimed():
        pass
    take_down(Workspace(tmp_path))
    assert theirs.read_text() == "mine"


@pytest.mark.parametrize(("reused", "want"), [(False, -signal.SIGTERM), (True, None)])
def test_down_signals_a_pid_only_if_it_was_not_reused(
    tmp_path: Path, reused: bool, want: int | None
) -> None:
    workspace = Workspace(tmp_path)
    with workspace.claimed():
        pass
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        workspace.record(process.pid)
        if reused:
            record = workspace.root / "piton-sandbox.pids"
            record.write_text(record.read_text().replace("\n", "0\n"))
        take_down(workspace)
        assert process.poll() == want
    assert not any(tmp_path.iterdir())
