"""examples/training, with real processes and PyTorch. `make demo-training` adds the faults."""

import pytest

from piton_sandbox import Sandbox
from scripts.demo_training import PACKAGES, Run


# Its first run downloads PyTorch.
@pytest.mark.timeout(900)
async def test_it_learns(tmp_path):
    async with Sandbox(processes=True) as sandbox:
        programs = await sandbox.install(*PACKAGES)
        await sandbox.add_nodes(3)
        await sandbox.start_operator()
        run = Run(sandbox, "example", tmp_path)
        await run.submit(programs, step_seconds=0)
        assert await run.weights()
        assert (run.starts(), run.step()) == ([0], 400)
