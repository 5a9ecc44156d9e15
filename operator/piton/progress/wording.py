"""What people are told of a hang. It never quotes a log, which may hold secrets."""

from collections.abc import Mapping

from piton.api import names
from piton.api.base import format_time
from piton.api.evidence import evidence_key
from piton.api.progress import HANG_CODE, Signal
from piton.api.times import parse_instant
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import first_few, quoted
from piton.recovery.suspicion import busy_nodes
from piton.workloads.gang_info import GangInfo

STALL = (
    "It is left running, as most jobs fell silent together: look at the storage and the network."
)
MISSED = "It is left running, as not every pod's log could be read."
_EMPTY = "The logs have no whole line: they were rotated, or output is buffered or lacks newlines."
UNREADABLE = (
    "A hang would go unnoticed, as the log of its first or last rank cannot be read. Try kubectl"
    " logs, and piton doctor."
)


def never_progressed(signal: Signal) -> str:
    key = names.PROGRESS_TEXT if signal is Signal.TEXT else names.HEARTBEAT
    return f"It is left running, as it has never shown that progress but still logs. Check {key}."


def unarmed(*, reads_logs: bool) -> str:
    why, fix = "its pods do not log steadily", f"{names.PROGRESS_TEXT} or {names.HEARTBEAT}"
    if not reads_logs:
        why, fix = "setting readPodLogs is false", names.HEARTBEAT
    return f"Only chip code {HANG_CODE} would show a hang, as {why}. Set {fix}."


def describe_hang(
    snapshot: Snapshot,
    gang: GangInfo,
    signal: Signal,
    since: float,
    limit: int,
    last_stamps: Mapping[str, str],
) -> str:
    silence = {
        Signal.TEXT: f"No pod has logged {quoted(gang.options.hang.progress_text)}",
        Signal.HEARTBEAT: f"No new {names.HEARTBEAT} has been set",
        Signal.OUTPUT: "No pod has logged",
        Signal.CHIPS: "No chip has worked",
    }[signal]
    spoke = [pod for pod in gang.members() if pod.uid in last_stamps]
    last = max(spoke, key=lambda pod: parse_instant(last_stamps[pod.uid]) or 0, default=None)
    who = f"; the last was {last.name} on {last.node}" if last and signal is Signal.OUTPUT else ""
    is_empty = snapshot.settings.read_pod_logs and not spoke
    kept = "Last lines are" if snapshot.settings.read_pod_logs and not is_empty else "More is"
    parts = (
        f"{silence} since {format_time(since)} (limit {limit} s{who}).",
        _describe_chips(snapshot, gang),
        _EMPTY if is_empty and signal is Signal.TEXT else "",
        f"{kept} in ConfigMap {evidence_key(gang.job).name}.",
    )
    return " ".join(filter(None, parts))


def _describe_chips(snapshot: Snapshot, gang: GangInfo) -> str:
    busy, idle = busy_nodes(snapshot, gang)
    total = sum(len(seat.chips) for seat, _ in gang.seated if not seat.succeeded)
    others = f", all but some of {first_few(busy)}" if busy else ""
    return f"{idle} of {total} chips report {HANG_CODE}{others}." if idle else ""
