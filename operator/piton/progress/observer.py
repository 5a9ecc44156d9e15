"""Keeps one gang's signals up to date: from two pods' logs as a rule, and from all in a sweep."""

from collections.abc import Callable, Sequence

from piton.api import names
from piton.api.logs import Line
from piton.api.progress import Signal
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.progress.log_reader import LogReader, NewLines, Reading
from piton.progress.signals import Limits, Signals, last_progress, open_pauses
from piton.recovery.suspicion import busy_nodes
from piton.workloads.gang_info import GangInfo

_SWEPT_AT_ONCE, _MOST_JOINED = 16, 2
# A sweep that has missed a pod cannot justify a restart, so it is given up after this long.
_SWEEP_SECONDS = 20


class Observer:
    def __init__(
        self, signals: Signals, clock: Callable[[], float], *, has_old_lines: bool
    ) -> None:
        """With `has_old_lines`, a log may show progress from before a newcomer's start."""
        self._signals, self._now, self._has_old_lines = signals, clock, has_old_lines
        self.logs = LogReader()
        self.blind_since: float | None = None
        """Since when a routine read has been failing."""
        self._joined: list[str] = []
        self._beats: tuple[int, float | None] | None = None
        self._looked_at, self._was_steady = clock(), False

    def watched(self, gang: GangInfo) -> list[Pod]:
        """Frameworks print on the first rank or the last. A pod found talking joins them."""
        pods = sorted(_working(gang), key=lambda pod: pod.rank or 0)
        with_chips = [pod for pod in pods if pod.requirements.units] or pods
        uids = {*(pod.uid for pod in (*with_chips[:1], *with_chips[-1:])), *self._joined}
        return [pod for pod in pods if pod.uid in uids]

    def stand_still(self) -> None:
        self._was_steady = False

    def look(
        self, snapshot: Callable[[], Snapshot], gang: GangInfo, limits: Limits
    ) -> Reading[None]:
        signals, options = self._signals, gang.options.hang
        pods = self.watched(gang) if snapshot().settings.read_pod_logs else []
        news = (yield from self.logs.read(pods, options.progress_text)) if pods else []
        now, before, was_blind = self._now(), self._looked_at, self.blind_since is not None
        is_seen = all(each and _shows_enough(each, gang) for each in news)
        self.blind_since = None if is_seen else self.blind_since or now
        # Only the time between two looks that both saw everything counts as silence.
        if self._was_steady and not _had_outage(snapshot(), gang, before):
            signals.advance(now - before, in_logs_too=is_seen and not was_blind)
        self._looked_at, self._was_steady = now, True
        self._see_heartbeats(snapshot(), gang, before)
        heard = self._take(gang, news, before)
        if heard.intersection(signals.judges):
            # What an earlier sweep saw would make old lines look new in the next.
            self.logs.keep_only(pods)
        is_regular = not limits.is_starting and now - before <= limits.hang_seconds
        signals.count_read(has_output=is_regular and Signal.OUTPUT in heard)
        busy, idle = busy_nodes(snapshot(), gang)
        signals.see_chips(now, are_all_idle=bool(idle) and not busy and not limits.is_starting)

    def sweep(self, gang: GangInfo) -> Reading[bool]:
        """Read every other pod once, and the watched ones again. Return whether none was missed."""
        watched, began_at = self.watched(gang), self._now()
        uids = {pod.uid for pod in watched}
        others = [pod for pod in _working(gang) if pod.uid not in uids]
        pods, is_complete = [*others, *watched] if others else [], self.blind_since is None
        paused = set[Signal]()
        for first in range(0, len(pods), _SWEPT_AT_ONCE):
            if not is_complete and self._now() > began_at + _SWEEP_SECONDS:
                break
            batch = pods[first : first + _SWEPT_AT_ONCE]
            news = yield from self.logs.read(batch, gang.options.hang.progress_text)
            is_complete &= all(each and _shows_enough(each, gang) for each in news)
            for pod, new in zip(batch, news, strict=True):
                if new:
                    paused |= self._take_swept(gang, pod, new, is_watched=pod.uid in uids)
        self._pause(paused)
        return is_complete

    def _take(self, gang: GangInfo, news: Sequence[NewLines | None], before: float) -> set[Signal]:
        """Return the signals that made progress. Pods' clocks differ, so any pause outlasts it."""
        heard, paused, options = set[Signal](), set[Signal](), gang.options.hang
        for new in filter(None, news):
            found = last_progress(new.lines, options)
            self._note_text(new, found)
            heard.update(() if new.is_first_read else found)
            paused.update(Signal if new.was_rotated else open_pauses(new.lines, options))
        for signal in heard:
            self._signals.clocks[signal].hear(self._now(), before, self._now())
        self._pause(paused)
        return heard

    def _take_swept(
        self, gang: GangInfo, pod: Pod, new: NewLines, *, is_watched: bool
    ) -> set[Signal]:
        """Return the signals that the pod has paused."""
        clocks, options, now = self._signals.clocks, gang.options.hang, self._now()

        def printed_by(line: Line) -> float:
            return _latest_time(line, pod, gang, now) if new.is_first_read else now

        found = last_progress(new.lines, options)
        self._note_text(new, found)
        for signal, line in found.items():
            if (clock := clocks[signal]).heard_at < (at := printed_by(line)):
                was_paused = clock.is_paused
                clock.hear(at, clock.not_before, now)
                # Its line may be older than the one that began the pause.
                clock.is_paused = was_paused
                if signal in self._signals.judges and not is_watched:
                    self._joined = [*self._joined, pod.uid][-_MOST_JOINED:]
        pauses = open_pauses(new.lines, options).items()
        return {signal for signal, line in pauses if printed_by(line) > clocks[signal].not_before}

    def _note_text(self, new: NewLines, found: dict[Signal, Line]) -> None:
        if Signal.TEXT in found and not (new.is_first_read and self._has_old_lines):
            self._signals.clocks[Signal.TEXT].has_progressed = True

    def _pause(self, signals: set[Signal]) -> None:
        for signal in signals:
            self._signals.clocks[signal].is_paused = True

    def _see_heartbeats(self, snapshot: Snapshot, gang: GangInfo, before: float) -> None:
        job = None if gang.external else snapshot.cache.jobs.get(gang.job)
        owners = (job or gang.group, *snapshot.cache.pods.of_group(gang.key).values())
        beats = frozenset(
            (each.meta.uid, each.meta.annotations[names.HEARTBEAT])
            for each in owners
            if names.HEARTBEAT in each.meta.annotations
        )
        old, self._beats = self._beats, (hash(beats), gang.options.checkpoint_at)
        signals, now = self._signals, self._now()
        signals.has_heartbeat = bool(beats)
        if old and beats and old[0] != self._beats[0]:
            signals.clocks[Signal.HEARTBEAT].hear(now, before, now)
            signals.clocks[Signal.HEARTBEAT].has_progressed = True
        for clock in signals.clocks.values() if old and old[1] != self._beats[1] else ():
            clock.hear(now, before, now)


def _working(gang: GangInfo) -> list[Pod]:
    return [pod for pod in gang.members() if pod.is_working]


def _had_outage(snapshot: Snapshot, gang: GangInfo, since: float) -> bool:
    return any(snapshot.cache.liveness.returned_at(s.node) > since for s in gang.status.seats)


def _shows_enough(new: NewLines, gang: GangInfo) -> bool:
    """Lines that were missed matter only if they may have been the only progress."""
    text = gang.options.hang.progress_text
    return new.is_whole or any(text in line.text for line in new.lines)


def _latest_time(line: Line, pod: Pod, gang: GangInfo, now: float) -> float:
    """By our clock. The node's is at most as far behind as the pod's start seems to be."""
    running_at = gang.status.running_at or 0
    behind = max(running_at - (pod.started_at or running_at), 0)
    return min((line.time or now) + behind, now)
