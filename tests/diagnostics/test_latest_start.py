"""`piton queues` gives the same latest start as `piton explain`, and says where there is none."""

from piton.api.base import format_time
from piton.api.names import TIME_LIMIT
from piton.cli.text import queues as queues_text
from piton.diagnostics.explain.explanation import explain_job
from piton.diagnostics.queues import queue_report
from tests.simulation.diagnosing import about, shown, visible_cluster_of
from tests.simulation.teams import Shared


def test_queues_gives_the_latest_start_of_the_job_with_earmarks():
    world = Shared(2, preemption=False).add("old", "x", annotations={TIME_LIMIT: "1h"})
    world.add("big", "x", 2).skip(600).add("next", "x")
    report, at = queue_report(visible_cluster_of(world)), about(explain_job, world, "big")
    starts = {each.job: each.latest_start for each in report.waiting}
    assert at.latest_start
    assert starts == {"default/big": at.latest_start, "default/next": None}
    text = shown(queues_text.show, report)
    assert format_time(at.latest_start) in text
    assert "unknown" in text
