"""Data-parallel training that ends with the same weights however often it is interrupted."""

import os
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.utils import parameters_to_vector

RANK, WORLD_SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
STEPS = int(os.environ.get("STEPS", "400"))
CHECKPOINT_STEPS = int(os.environ.get("CHECKPOINT_STEPS", "25"))
# Stands in for the time that a large model's step takes.
STEP_SECONDS = float(os.environ.get("STEP_SECONDS", "0"))
DIRECTORY = Path(os.environ["CHECKPOINT_DIR"])
CHECKPOINT = DIRECTORY / "checkpoint.pt"
FEATURES, CLASSES, BATCH = 32, 4, 64
EXIT_UNFINISHED = 75


def meet_peers() -> dist.Store:
    port, version = int(os.environ["MASTER_PORT"]), os.environ["TABLE_VERSION"]
    if RANK == 0:
        # Left to itself, the store listens on every address of the machine.
        address = os.environ["POD_IP"]
        listener = socket.create_server((address, port)).detach()
        store = dist.TCPStore(address, port, is_master=True, master_listen_fd=listener)
        store.set("table", version)
        return store
    # Pods see a new table at different times, so the leader may still be serving the last one.
    while True:
        with suppress(dist.DistError):
            store = dist.TCPStore(os.environ["MASTER_ADDR"], port)
            if store.get("table").decode() == version:
                return store
        time.sleep(0.2)


def batch(step: int) -> tuple[torch.Tensor, torch.Tensor]:
    """It depends on the step and the rank alone, so a repeated step sees the same data."""
    truth = torch.randn(FEATURES, CLASSES, generator=torch.Generator().manual_seed(0))
    generator = torch.Generator().manual_seed(step * WORLD_SIZE + RANK)
    inputs = torch.randn(BATCH, FEATURES, generator=generator)
    return inputs, (inputs @ truth).argmax(dim=1)


def average_gradients(model: nn.Module) -> None:
    # DistributedDataParallel regroups gradients after a process's first step. That changes the
    # order of additions, so a resumed run would differ in its last bits.
    for parameter in model.parameters():
        dist.all_reduce(parameter.grad)
        parameter.grad /= WORLD_SIZE


def on_any_rank(flag: bool) -> bool:
    votes = torch.tensor(int(flag))
    dist.all_reduce(votes)
    return bool(votes)


def save(step: int, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
    if RANK == 0:
        state = {"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
        partial = CHECKPOINT.with_suffix(".partial")
        torch.save(state, partial)
        partial.replace(CHECKPOINT)
    # No pod may exit, and so set off the next restart, before the checkpoint is whole.
    dist.barrier()


def restore(model: nn.Module, optimizer: torch.optim.Optimizer) -> int:
    if not CHECKPOINT.exists():
        return 0
    state = torch.load(CHECKPOINT)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    return state["step"]


def train() -> int:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(FEATURES, 64), nn.ReLU(), nn.Linear(64, CLASSES))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    dist.init_process_group("gloo", store=meet_peers(), rank=RANK, world_size=WORLD_SIZE)
    terminating = []
    signal.signal(signal.SIGTERM, lambda number, _: terminating.append(number))

    done = restore(model, optimizer)
    print(f"starting after step {done}, among {WORLD_SIZE} ranks")
    for step in range(done + 1, STEPS + 1):
        inputs, labels = batch(step)
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        average_gradients(model)
        optimizer.step()
        time.sleep(STEP_SECONDS)
        print(f"step {step} loss {loss.item():.4f}")
        # SIGTERM reaches pods at different times, and they must all stop at the same step.
        if on_any_rank(bool(terminating)):
            save(step, model, optimizer)
            print(f"saved step {step} on SIGTERM")
            return EXIT_UNFINISHED
        if step % CHECKPOINT_STEPS == 0 or step == STEPS:
            save(step, model, optimizer)
    if RANK == 0:
        weights = parameters_to_vector(model.parameters()).detach()
        (DIRECTORY / "weights.bin").write_bytes(weights.numpy().tobytes())
    dist.barrier()
    return 0


if __name__ == "__main__":
    code = train()
    dist.destroy_process_group()
    sys.exit(code)
