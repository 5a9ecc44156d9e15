"""`piton history`, `usage`, and `timeline` from a record, on jobs whose times are known."""

import csv
import json
from types import SimpleNamespace

import pytest
import yaml
from click.testing import CliRunner

from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, DAILY_USAGE, GANG, JOB_RECORD
from piton.cli import books, usage_page
from piton.cli.flags import SharedFlags
from piton.cli.history_commands import parse_since
from piton.cli.job_argument import parse_job
from piton.cli.main import main
from piton.cli.terminal import print_answer
from piton.cli.text import history as history_text
from piton.cli.text import timeline as timeline_text
from piton.cli.text import usage as usage_text
from piton.diagnostics.errors import NoAnswerError
from piton.diagnostics.history import Choice
from piton.diagnostics.usage import Question
from piton.kube.client import ApiError
from tests.diagnostics.test_timeline import Page
from tests.simulation.books import Books
from tests.simulation.diagnosing import shown, visible_cluster_of
from tests.simulation.training import RETRIES
from tests.simulation.world import START

HOUR, DAY = 3600, 86400


class Stored:
    """The world's stored objects, in place of a connection. `refused` maps kinds to statuses."""

    namespace = "default"

    def __init__(self, world, refused=None, hidden=()):
        self.client, self._world, self._hidden = self, world, hidden
        self._refused = refused or {}
        books.time = SimpleNamespace(time=lambda: world.now)

    async def read(self, *_, **__):
        return visible_cluster_of(self._world, self._hidden)

    async def is_served(self, _):
        return True

    async def config_map(self, _):
        return {}

    async def call(self, _, path):
        day = self._world.stored[DAILY_USAGE].get(Key("", path.rpartition("/")[2]))
        if not day or DAILY_USAGE in self._refused:
            raise ApiError(self._refused.get(DAILY_USAGE, 404), "no")
        return day

    async def pages(self, kind, namespace, params):
        if kind in self._refused:
            raise ApiError(self._refused[kind], "no")
        selector = params["labelSelector"]

        def matches(raw):
            ended = [int(each) for each in raw["metadata"].get("labels", {}).values()]
            if ">" in selector:
                return ended and ended[0] > int(selector.partition(">")[2])
            return not (selector and ended)

        theirs = (r for k, r in self._world.stored[kind].items() if namespace in ("", k.namespace))
        yield {"items": list(filter(matches, theirs))}


@pytest.fixture(autouse=True)
def _real_clock_afterwards(monkeypatch):
    monkeypatch.setattr(books, "time", books.time)


async def history(world, **choice):
    answer = await books.read_history(Stored(world), Choice(**choice))
    return answer.jobs


async def usage(world, since=START, by="queue", namespace="", **limits):
    return await books.read_usage(Stored(world, **limits), Question(by, since, namespace))


async def timeline(world, job="train", **limits):
    return await books.read_timeline(Stored(world, **limits), parse_job(SharedFlags(), job))


def hours(of):
    return pytest.approx((of.chip_hours, of.lost_chip_hours, of.waited_chip_hours), abs=1e-3)


def one_deleted_and_one_running():
    """`train` has 16 chips for 2 hours. `next` waits for them, and then has them for 30."""
    world = Books(2).submit().submit("next").idle(2 * HOUR)
    world.delete()
    return world.idle(30 * HOUR)


async def test_history_lists_each_job_once_and_runs_on_to_now():
    running, deleted = await history(one_deleted_and_one_running())
    assert (deleted.name, deleted.outcome, hours(deleted)) == ("train", "Deleted", (32, 0, 0))
    assert (running.state, running.outcome, hours(running)) == ("Running", None, (480, 0, 32))


async def test_history_has_a_live_jobs_phase_and_the_queue_that_a_job_named():
    world = Books(2).submit().submit("typo", run_policy={"schedulingPolicy": {"queue": "no"}})
    for raw in world.idle(10).stored[JOB_RECORD].values():
        raw["status"]["state"] = "Binding"
    found = {(each.name, each.state, each.queue) for each in await history(world)}
    assert found == {("train", "Running", "default"), ("typo", "Pending", "no")}


CHOICES = {
    "another namespace": ({"namespace": "other"}, []),
    "another queue": ({"queue": "other"}, []),
    "their queue and node": ({"queue": "default", "node": "n1"}, ["next", "train"]),
    "another node": ({"node": "n7"}, []),
    "before one ended": ({"since": START + HOUR}, ["next", "train"]),
    "after it": ({"since": START + 3 * HOUR}, ["next"]),
}


async def test_history_is_narrowed():
    world = one_deleted_and_one_running()
    for name, (choice, want) in CHOICES.items():
        assert [each.name for each in await history(world, **choice)] == want, name


async def test_a_job_without_a_record_is_listed_from_its_gang():
    world = Books(2).submit().idle(100)
    world.stored[JOB_RECORD].clear()
    (job,) = await history(world, node="n0")
    assert (job.name, job.state, job.queue) == ("train", "Running", "default")
    assert (job.chips, job.chip_hours) == (16, None)


async def test_an_unreadable_record_or_day_does_not_stop_the_rest():
    world = one_deleted_and_one_running()
    for kind, key in ((JOB_RECORD, Key("default", "bad")), (DAILY_USAGE, Key("", "2027-01-20"))):
        world.stored[kind][key] = {"metadata": key._asdict(), "status": {"until": "soon"}}
    listed, used = await books.read_history(Stored(world), Choice()), await usage(world)
    assert (len(listed.jobs), used.teams[0].chip_hours) == (2, 512)
    assert "cannot read: JobRecord default/bad, DailyUsage 2027-01-20" in used.unseen[0]


@pytest.mark.parametrize("refused", [{}, {DAILY_USAGE: 403}], ids=["totals", "records alone"])
async def test_usage_is_split_at_midnight_and_includes_running_jobs(refused):
    world = one_deleted_and_one_running().idle(900)
    answer = await usage(world, refused=refused)
    assert [(each.name, hours(each)) for each in answer.teams] == [("default", (516, 0, 32))]
    assert [(d.day, d.chip_hours) for d in answer.days] == [
        ("2027-01-15", 256),
        ("2027-01-16", 260),
    ]
    assert answer.is_approximate == bool(answer.unseen) == bool(refused)
    today = await usage(world, since=world.now, by="namespace", refused=refused)
    assert hours(today.teams[0]) == (260, 0, 0)
    assert "From 2027-01-16 00:00 to 2027-01-16 16:15 UTC." in shown(usage_text.show, today)


async def test_usage_of_another_namespace_is_empty():
    answer = await usage(Books(2).submit().idle(2 * HOUR), namespace="other")
    assert usage_text.NOTHING in shown(usage_text.show, answer)
    assert usage_text.NOTHING in usage_page.page(answer)


@pytest.mark.parametrize("seconds", [900, HOUR + 900])
async def test_a_recovery_that_is_under_way_is_lost_time_in_all_three(seconds):
    world = Books(2).submit(labels=RETRIES).idle(300)
    world.break_chip("n1", 0)
    world.settle().idle(seconds)
    (job,), (team,) = await history(world), (await usage(world)).teams
    lost = pytest.approx(16 * seconds / HOUR, abs=1e-3)
    assert (job.lost_chip_hours, team.lost_by_cause) == (lost, {"CardUnhealthy": lost})
    assert (await timeline(world)).chip_hours_lost == lost


async def test_the_timeline_of_a_deleted_job_is_what_it_was():
    world = Books(2).submit(labels=RETRIES).idle(300)
    world.break_chip("n1", 0)
    world.idle(300).report("n1")
    before = await timeline(world.settle().idle(600))
    world.delete()
    after = await timeline(world.settle().idle(600))
    assert (after.spans, after.incidents) == (before.spans, before.incidents)
    assert (after.state, after.outcome) == ("Deleted", "It was deleted in state Running.")
    assert "this is from its record" in shown(timeline_text.show, after)

    world.submit().idle(300).delete()
    latest = await timeline(world.idle(300))
    assert (latest.incident_count, "1 earlier record" in latest.unseen[1]) == (0, True)


REFUSALS = {
    "no such job": ("other", {}, "no job other in namespace default.$"),
    "another kind": ("deploy/train", {}, "no job of that kind"),
    "it may be alive": ("train", {"hidden": [ASCEND_JOB, GANG]}, "you may not list ascendjobs"),
    "no right": ("train", {"refused": {JOB_RECORD: 403}}, "you may not list jobrecords in"),
    "no CRD": ("train", {"refused": {JOB_RECORD: 404}}, "JobRecord CRD is not installed"),
}


@pytest.mark.parametrize(("job", "limits", "said"), REFUSALS.values(), ids=REFUSALS)
async def test_without_a_record_the_timeline_says_why(job, limits, said):
    world = Books(2).submit().idle(10)
    world.delete()
    with pytest.raises(NoAnswerError, match=said):
        await timeline(world.settle(), job, **limits)


HOSTILE = {
    "=1+1": "'=1+1",
    " @SUM(A1)": "' @SUM(A1)",
    "a;-2": "a;'-2",
    "\t+1\x1b[2J": "\\t+1\\x1b[2J",
    '"><script>': '"><script>',
}


@pytest.mark.parametrize(("text", "cell"), HOSTILE.items())
async def test_users_text_stays_text(text, cell, capsys):
    world = Books(2).submit().idle(900)
    for raw in world.stored[JOB_RECORD].values():
        raw["status"] |= {"queue": text, "message": text}
    listed, used = await books.read_history(Stored(world), Choice()), await usage(world)
    for answer, module in ((listed, history_text), (used, usage_text)):
        printed = {}
        for output in ("csv", "wide", "json", "yaml"):
            print_answer(answer, module.show, output, module.as_rows)
            printed[output] = capsys.readouterr().out
        (row,) = csv.DictReader(printed["csv"].splitlines())
        assert (row["queue"], row["chip_hours"], row["lost_chip_hours"]) == (cell, "4", "0")
        assert json.loads(printed["json"]) == yaml.safe_load(printed["yaml"])
        assert "\x1b" not in "".join(printed.values())
    assert "script" not in Page(usage_page.page(used)).names


SINCE = {
    "7d": START - 7 * DAY,
    "1.5d": START - 36 * HOUR,
    "1d12h": START - 36 * HOUR,
    "90m": START - 5400,
    "2027-01-15": START - 8 * HOUR,
    "2027-01-15T09:00:00+01:00": START,
    **dict.fromkeys(("", "7", "-1d", "1w", "2027-02-30", "2027-01-15T08:00:00")),
}


@pytest.mark.parametrize(("text", "want"), SINCE.items())
def test_since(text, want):
    assert parse_since(text, START) == want


BAD_FLAGS = {
    "history --since soon": "is not a duration like 7d",
    "--since 9999-01-01 usage": "is in the future",
    "usage --by node": "not one of 'queue', 'namespace'",
    "usage --html -o csv": "Give --html or -o",
    "timeline x -o csv": "'csv' is not one of",
}


@pytest.mark.parametrize(("command", "said"), BAD_FLAGS.items())
def test_a_bad_flag_is_refused_before_any_connection(command, said):
    result = CliRunner().invoke(main, [*command.split(), "--kubeconfig", "/nonexistent"])
    assert (result.exit_code, said in result.output) == (2, True)
