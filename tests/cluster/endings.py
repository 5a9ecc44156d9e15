"""The scenarios of tests/endings, on real kubelets."""

import asyncio
import sys
import traceback
from functools import partial

from piton_sandbox.workers import cancel
from tests.cluster.progress import say
from tests.cluster.release import delete_jobs
from tests.endings import scenarios, statuses
from tests.support.live import IMPATIENT, LiveCluster
from tests.support.promises import broken_promises, node_of


class RealStage(scenarios.Stage):
    patience = 180
    # Longer than the minute for which Piton waits past a deadline.
    long_grace = 75
    waits_for_slow_starts = True

    def __init__(self, live, nodes, record, name):
        super().__init__(live, name)
        self._nodes, self._record = nodes, record

    def compare(self, status_name, status):
        if self._record:
            statuses.record(status_name, status)
        super().compare(status_name, status)

    def check_log(self, pod, text):
        assert text in self._nodes[node_of(pod)].output_of(pod)

    async def fill_disk(self, node):
        self._nodes[node].fill_disk()

    async def fill_volume(self, pod):
        self._nodes[node_of(pod)].fill_empty_dirs(pod)

    async def fail_probe(self, pod):
        # The probe looks for the file that this writes.
        await self.fill_volume(pod)


async def play_endings(live, nodes, children, kubeconfig, *, record):
    """The operator runs beside the cluster, as a kubelet under pressure would evict it."""
    say("Bringing pods to each of their endings")
    command = [sys.executable, "-m", "piton", "run", *IMPATIENT]
    children.start("operator", command, {"KUBECONFIG": str(kubeconfig)})
    # The checker would take pods that are listed already bound for binds out of order.
    await delete_jobs(LiveCluster(live.sandbox, live.operators))
    recording = asyncio.create_task(live.record())
    await live.listed()
    play = partial(_passes, make_stage=partial(RealStage, live, nodes, record))
    passed = await asyncio.gather(*map(play, scenarios.SIDE_BY_SIDE))
    passed += [await play(scenario) for scenario in scenarios.ONE_BY_ONE]
    await cancel(recording)
    assert all(passed), f"{passed.count(False)} scenarios failed"
    broken = broken_promises(live.history)
    assert not broken, broken
    say("Passed: the kubelets wrote what is recorded, and Piton read it right")


async def _passes(scenario, make_stage):
    """A run is long, so one failure does not hide the next."""
    try:
        await scenarios.play(scenario, make_stage)
    except AssertionError:
        say(f"  FAILED: {scenario.__name__}\n{traceback.format_exc()}")
        return False
    say(f"  {scenario.__name__.replace('_', ' ')}")
    return True
