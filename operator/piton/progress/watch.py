"""Watches one run of one gang, and gives the verdict that it hangs, or takes it back."""

import math
from collections.abc import Callable

from piton.api.progress import Hang, OnHang, Progress, Signal
from piton.cluster.objects.progress_report import ProgressReport, run_of
from piton.cluster.snapshot.snapshot import Snapshot
from piton.progress import wording
from piton.progress.log_reader import Reading
from piton.progress.observer import Observer
from piton.progress.signals import Clock, Limits, Signals
from piton.progress.stall import Company
from piton.recovery.hangs import why_not_restarted
from piton.workloads.gang_info import GangInfo

_LOOKS_PER_LIMIT = 5


def identity_of(gang: GangInfo) -> object:
    """When this changes, the job is starting up again, or shows its progress in another way."""
    restarts = sum(pod.restarts.total for pod in gang.members())
    return run_of(gang.status), restarts, gang.options.hang.progress_text


class Watch:
    def __init__(self, gang: GangInfo, clock: Callable[[], float], *, is_renewed: bool) -> None:
        """Unless it `is_renewed`, it goes on from what an earlier leader stored in the Gang."""
        status, now = gang.status, clock()
        self.gang, self._now, self.identity, self.due_at = gang, clock, identity_of(gang), now
        stored = status.progress or Progress(attempt=status.attempt)
        self._hang, self._unwatched = None if is_renewed else stored.hang, stored.unwatched
        self._longest_silence = stored.longest_silence_seconds
        restarted_at = max((pod.restarts.seen_at for pod in gang.members()), default=0)
        recovered_at = status.last_incident.running_at if status.last_incident else None
        self._began_at = max(status.running_at or now, recovered_at or 0, restarted_at)
        has_old_lines = bool(status.replacements or restarted_at)
        inherits = not (is_renewed or has_old_lines)
        armed = (each for each in stored.armed if inherits or each is Signal.OUTPUT)
        self._signals = Signals(now, self._began_at, armed)
        self._signals.has_text = bool(gang.options.hang.progress_text)
        self.observer = Observer(self._signals, clock, has_old_lines=has_old_lines)
        self.hang_seconds = 0
        """The usual limit, at the last look."""
        self._sweep_at = self._rests_until = self._stalled_at = -math.inf
        self._lesson: tuple[int, float] | None = None
        """A silence and its end. Dying words end one too, so it counts only if the job goes on."""
        self._silent_since = now
        """The `heard_at` of the signal that the verdict is about."""
        self._teaches = False
        """The verdict is by the usual limit, which is too short if the silence ends by itself."""
        self._swept_at: float | None = None

    @property
    def report(self) -> ProgressReport:
        status, stamps = self.gang.status, self.observer.logs.last_stamps if self._hang else {}
        progress = Progress(
            attempt=status.attempt,
            armed=self._signals.armed,
            hang=self._hang,
            unwatched=self._unwatched,
            longest_silence_seconds=self._longest_silence,
        )
        return ProgressReport(run_of(status), progress, self._swept_at, stamps)

    @property
    def most_silent(self) -> Clock | None:
        """None if the job has nothing to go by."""
        signals = self._signals
        armed = (s for s in signals.judges if s in signals.armed or s is Signal.CHIPS)
        clocks = () if self.observer.blind_since else (signals.clocks[each] for each in armed)
        return min(clocks, key=lambda clock: clock.heard_at, default=None)

    def follow(self, gang: GangInfo) -> None:
        """An edit of the job's keys or retries is acted on at once."""
        old, self.gang, now = self.gang, gang, self._now()
        is_edited = old.options.hang != gang.options.hang
        if is_edited or (
            self._hang and why_not_restarted(old, now) != why_not_restarted(gang, now)
        ):
            self.due_at, self._sweep_at = min(self.due_at, now), -math.inf

    def look(
        self, snapshot: Callable[[], Snapshot], company_of: Callable[[Clock], Company]
    ) -> Reading[None]:
        """The cluster changes while reads are out, so `snapshot` is called afresh after each."""
        limits = self._limits(snapshot())
        self.hang_seconds = limits.hang_seconds
        self.due_at = self._now() + limits.hang_seconds / _LOOKS_PER_LIMIT
        if not _is_steady(snapshot(), self.gang):
            self.observer.stand_still()
            return
        yield from self.observer.look(snapshot, self.gang, limits)
        self._review_verdict(limits)
        if (silent := self._overdue(limits)) and self._may_sweep(silent, company_of):
            # However often the job is edited, it is swept once in a period at most.
            self._rests_until = self.due_at
            reads_logs = snapshot().settings.read_pod_logs
            is_complete = (yield from self.observer.sweep(self.gang)) if reads_logs else True
            self._review_verdict(limits)
            if (silent := self._overdue(limits)) and _is_steady(snapshot(), self.gang):
                self._give_verdict(snapshot(), silent, limits, is_complete=is_complete)
        self._unwatched = self._why_unwatched(snapshot(), limits)
        self._learn()
        if not self.observer.blind_since:
            left = (each for each in self._signals.seconds_left(limits).values() if each > 0)
            self.due_at = min(self.due_at, self._now() + min(left, default=math.inf))

    def _limits(self, snapshot: Snapshot) -> Limits:
        options = self.gang.options.hang
        learnt = 2 * max(self._longest_silence or 0, self._lesson[0] if self._lesson else 0)
        return Limits(
            hang_seconds=options.hang_seconds or max(snapshot.settings.hang_seconds, learnt),
            pause_seconds=options.pause_seconds,
            is_starting=self._now() < self._began_at + options.pause_seconds,
            is_ending=any(seat.succeeded for seat in self.gang.status.seats),
        )

    def _overdue(self, limits: Limits) -> Signal | None:
        left = self._signals.seconds_left(limits)
        return next((signal for signal, seconds in left.items() if seconds <= 0), None)

    def _may_sweep(self, silent: Signal, company_of: Callable[[Clock], Company]) -> bool:
        now, restarts = self._now(), not why_not_restarted(self.gang, self._now())
        if now < self._sweep_at and not restarts:
            return False
        company = company_of(self._signals.clocks[silent])
        self._stalled_at = now if company is Company.STALL else self._stalled_at
        is_due = now >= max(self._sweep_at, self._rests_until)
        return is_due and not (restarts and company is Company.UNKNOWN)

    def _give_verdict(
        self, snapshot: Snapshot, silent: Signal, limits: Limits, *, is_complete: bool
    ) -> None:
        clocks, now = self._signals.clocks, self._now()
        clock, doubt = clocks[silent], ""
        # Jobs come out of a stall one by one, so the last gets its full time again.
        if now < self._stalled_at + limits.hang_seconds:
            doubt = wording.STALL
        elif not is_complete:
            doubt = wording.MISSED
        elif not (clock.has_progressed or silent is Signal.CHIPS):
            still_logs = clocks[Signal.OUTPUT].silence < self._signals.limit_of(
                Signal.OUTPUT, limits
            )
            is_read = snapshot.settings.read_pod_logs
            doubt = wording.never_progressed(silent) if still_logs and is_read else ""
        if not self._hang:
            limit, stamps = self._signals.limit_of(silent, limits), self.observer.logs.last_stamps
            message = wording.describe_hang(
                snapshot, self.gang, silent, clock.heard_at, limit, stamps
            )
            self._hang = Hang(signal=silent, since=round(clock.heard_at, 3), message=message)
            self._silent_since = clock.heard_at
            self._teaches = not self._signals.is_patient(silent, limits)
        self._hang, self._swept_at = self._hang.changed(doubt=doubt), now
        is_held_up = doubt and not why_not_restarted(self.gang, now)
        longest = max(limits.hang_seconds, min(clock.silence, limits.pause_seconds))
        self._sweep_at = now + (limits.hang_seconds if is_held_up else longest)

    def _review_verdict(self, limits: Limits) -> None:
        """Take it back if the signal has made progress, or no longer counts."""
        if not (hang := self._hang):
            return
        heard_at = self._signals.clocks[hang.signal].heard_at
        has_ended = heard_at > self._silent_since
        is_excused = self._swept_at and self._signals.seconds_left(limits).get(hang.signal, 0) > 0
        if not (has_ended or is_excused or hang.signal not in self._signals.judges):
            return
        if has_ended and self._teaches and not hang.doubt:
            self._lesson = math.ceil(heard_at - hang.since), heard_at
        self._hang, self._swept_at, self._sweep_at = None, None, -math.inf

    def _learn(self) -> None:
        if self._lesson and (clock := self.most_silent) and clock.not_before > self._lesson[1]:
            self._longest_silence = max(self._longest_silence or 0, self._lesson[0])
            self._lesson = None

    def _why_unwatched(self, snapshot: Snapshot, limits: Limits) -> str | None:
        signals, now = self._signals, self._now()
        if self.gang.options.hang.on_hang is not OnHang.RESTART or self._hang:
            return None
        if (self.observer.blind_since or now) <= now - limits.hang_seconds:
            return wording.UNREADABLE
        has_had_its_chance = now >= self._began_at + limits.pause_seconds + limits.hang_seconds
        if has_had_its_chance and set(signals.judges) <= {Signal.CHIPS}:
            return wording.unarmed(reads_logs=snapshot.settings.read_pod_logs)
        return None


def _is_steady(snapshot: Snapshot, gang: GangInfo) -> bool:
    """The clocks stand while something else explains the silence."""
    members = [(seat, pod) for seat, pod in gang.seated if not seat.succeeded]
    liveness, is_switching = snapshot.cache.liveness, gang.status.switch or gang.status.replacing
    return not is_switching and all(
        pod and pod.is_live and pod.is_working and not pod.stall and not liveness.lost_at(seat.node)
        for seat, pod in members
    )
