"""How long a job's status and Events may wait."""

import pytest

from piton.api.base import Key
from piton.api.gang import GangStatus
from piton.api.reasons import Reason
from piton.controllers.postponed_reports import PostponedReports

JOB = Key("default", "train")
SETTING_OUT = GangStatus(reason=Reason.WAITING_FOR_PODS)
RESTARTING = GangStatus(reason=Reason.WAITING_FOR_PODS, attempt=1)
WAITING = GangStatus(reason=Reason.NOT_ENOUGH_CHIPS)


def beside(others):
    reports = PostponedReports()
    for number in range(others):
        reports.next_try_at(Key("default", str(number)), SETTING_OUT, 0, is_jammed=False)
    return reports


def sent_at(reports, status, now=0, *, is_jammed):
    while due_at := reports.next_try_at(JOB, status, now, is_jammed=is_jammed):
        now = due_at
    return now


@pytest.mark.parametrize(
    ("status", "is_jammed", "others", "seconds"),
    [
        (None, False, 0, 1),
        (SETTING_OUT, False, 0, 1),
        (SETTING_OUT, True, 0, 5),
        (SETTING_OUT, False, 300, 30),
        (SETTING_OUT, True, 5000, 120),
        (WAITING, False, 5000, 0),
        (WAITING, True, 5000, 5),
        (RESTARTING, False, 5000, 0),
    ],
)
def test_only_a_new_jobs_passing_steps_wait_for_a_rush(status, is_jammed, others, seconds):
    assert sent_at(beside(others), status, is_jammed=is_jammed) == pytest.approx(seconds)


def test_a_rush_silences_no_job_of_another_namespace():
    assert beside(1000).next_try_at(Key("other", "train"), SETTING_OUT, 0, is_jammed=True) == 5


def test_a_lasting_reason_goes_at_once_after_a_long_silence():
    reports = beside(300)
    assert reports.next_try_at(JOB, SETTING_OUT, 0, is_jammed=True)
    assert sent_at(reports, WAITING, now=20, is_jammed=True) == 20


def test_the_last_jobs_of_a_rush_keep_their_patience():
    reports = beside(300)
    reports.next_try_at(JOB, SETTING_OUT, 0, is_jammed=False)
    for number in range(300):
        reports.forget(Key("default", str(number)))
    assert sent_at(reports, SETTING_OUT, now=10, is_jammed=False) == pytest.approx(30)


def test_a_report_goes_within_a_second_of_the_end_of_a_jam():
    reports = PostponedReports()
    assert reports.next_try_at(JOB, WAITING, 0, is_jammed=True) == 1
    assert sent_at(reports, WAITING, now=1, is_jammed=False) == 1
