"""One read of a cluster must agree with the operator's cache, and find the job that is meant."""

import click
import pytest

from piton.api.resources import GANG
from piton.cli.flags import SharedFlags
from piton.cli.job_argument import parse_job
from piton.cluster.snapshot.snapshot import Snapshot
from piton.diagnostics.errors import NoAnswerError
from piton.diagnostics.queues import queue_report
from piton.diagnostics.timeline import timeline_of
from piton.queueing.fair_shares import fair_shares_of
from tests.simulation.diagnosing import about, visible_cluster_of
from tests.simulation.external import Hosting
from tests.simulation.teams import Shared
from tests.simulation.world import World
from tests.support.objects import CHIP


def test_what_a_newer_operator_wrote_is_named_as_unread():
    world = World(2).submit()
    (gang,) = world.stored[GANG].values()
    gang["status"]["phase"] = "Dreaming"
    (note,) = about(timeline_of, world).unseen
    assert "cannot read: Gang default/train" in note


def test_a_long_dead_node_counts_towards_no_share():
    world = Shared(4, preemption=False).add("a", "x", 4).add("b", "y", 4)
    world.set_ready("n0", False)
    world.skip(700)
    shares = fair_shares_of(Snapshot(world.cache, world.now), CHIP).shares
    assert sum(shares.values()) == 24
    accounts = queue_report(visible_cluster_of(world)).accounts
    assert {each.queue: each.share for each in accounts} == dict(shares)


@pytest.mark.parametrize(
    ("job", "flag", "namespace"),
    [
        ("x", None, None),
        ("team/x", None, "team"),
        ("jobs/x", None, "jobs"),
        ("job/x", "team", "team"),
        ("ascendjob.mindxdl.gitee.com/x", None, None),
        ("deployments.apps/x", None, None),
    ],
)
def test_a_prefix_is_a_kind_or_else_a_namespace(job, flag, namespace):
    argument = parse_job(SharedFlags(namespace=flag), job)
    assert (argument.name, argument.flags.namespace) == ("x", namespace)


def test_two_namespaces_are_refused():
    with pytest.raises(click.ClickException, match="-n says mine"):
        parse_job(SharedFlags(namespace="mine"), "team/x")


def test_the_kind_chooses_between_namesakes():
    visible = visible_cluster_of(Hosting(3).add("x", "a").deploy("x", 1).deploy("y", 1))
    assert parse_job(SharedFlags(), "acjob/x").find(visible).job
    assert not parse_job(SharedFlags(), "deploy/x").find(visible).job
    with pytest.raises(NoAnswerError, match="no job of that kind"):
        parse_job(SharedFlags(), "acjob/y").find(visible)
