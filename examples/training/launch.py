"""`launch.py COMMAND...` runs COMMAND once per chip, and again for each new rank table."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

POLL_SECONDS = 0.05
# A worker also dies when a peer does. If no new table follows, the failure was its own.
# Kubelets can take a minute to update a mounted ConfigMap.
PATIENCE_SECONDS = float(os.environ.get("PATIENCE_SECONDS", "120"))


@dataclass(frozen=True)
class Table:
    version: str
    world_size: int
    own_ranks: list[str]


def read_table() -> Table | None:
    """None unless the table is complete and has this very pod in it."""
    file = Path(os.environ["RANK_TABLE_FILE"])
    try:
        version = file.with_name("version").read_text()
        attempt = file.with_name("attempt").read_text()
        table = json.loads(file.read_text())
        if version != file.with_name("version").read_text():
            return None  # it changed between our reads
    except FileNotFoundError:
        return None
    if table["status"] != "completed" or attempt != os.environ["ATTEMPT"]:
        return None
    servers = table["server_list"]
    own = servers[int(os.environ["RANK"])]
    # A hot switch's spare starts while the table still names the pod that it will replace.
    if own["container_ip"] != os.environ["POD_IP"]:
        return None
    world_size = sum(len(server["device"]) for server in servers)
    return Table(version, world_size, [device["rank_id"] for device in own["device"]])


def start_workers(command: list[str], table: Table) -> list[subprocess.Popen[bytes]]:
    workers = []
    for local_rank, rank in enumerate(table.own_ranks):
        # The pod's RANK counts pods. Workers get torchrun's meanings.
        env = {
            "RANK": rank,
            "LOCAL_RANK": str(local_rank),
            "WORLD_SIZE": str(table.world_size),
            "TABLE_VERSION": table.version,
        }
        workers.append(subprocess.Popen(command, env=os.environ | env))
        print(f"launcher: table {table.version}, rank {rank} is process {workers[-1].pid}")
    return workers


def stop_workers(workers: list[subprocess.Popen[bytes]], number: signal.Signals) -> None:
    for worker in workers:
        worker.send_signal(number)
    for worker in workers:
        worker.wait()


def launch(command: list[str]) -> int:
    terminating = []
    signal.signal(signal.SIGTERM, lambda number, _: terminating.append(number))
    workers: list[subprocess.Popen[bytes]] = []
    started_with = None
    last_well_at = time.monotonic()
    print("launcher: waiting for a rank table")
    while not terminating:
        codes = [worker.poll() for worker in workers]
        if codes and all(code == 0 for code in codes):
            return 0
        table = read_table()
        if table and table != started_with:
            stop_workers(workers, signal.SIGKILL)
            workers, started_with, codes = start_workers(command, table), table, []
        # With the table withdrawn, a replacement is on its way, and Piton sets the deadline.
        if table is None or not any(codes):
            last_well_at = time.monotonic()
        elif time.monotonic() - last_well_at > PATIENCE_SECONDS:
            print(f"launcher: workers ended with {codes}, and no new table came")
            stop_workers(workers, signal.SIGKILL)
            return 1
        time.sleep(POLL_SECONDS)
    stop_workers(workers, signal.SIGTERM)
    return 128 + signal.SIGTERM


if __name__ == "__main__":
    sys.exit(launch(sys.argv[1:]))
