"""What a run must show, and its report."""

import math
from collections import Counter
from dataclasses import replace
from statistics import median

from tests.chaos.causes import MISJUDGED, OF_HARDWARE, Causes, misjudged_nodes
from tests.chaos.delays import TO_BIND, TO_EVICT, delays
from tests.chaos.hardware import FULL_DISK, OF_A_POD
from tests.chaos.memory import LONG_ENOUGH_SECONDS
from tests.chaos.recording import gaps, in_order
from tests.chaos.usage import TOLERANCE, watched_seconds
from tests.support.promises import broken_promises

LEAST_FAULTS_PER_MINUTE = 20
REACTION_SECONDS = 2
# Once the operator has heard of a change, it has this long for the writes that follow.
_WRITING_SECONDS = 1
UNDELAYED = "no recovery delayed"


class Verdict:
    def __init__(self, record, reaction_seconds=REACTION_SECONDS):
        self._record, clear = record, record.clock.at
        history = [each._replace(seen_at=clear(each.seen_at)) for each in in_order(record.history)]
        self._misjudged = misjudged_nodes(in_order(record.history), record.outages, record.faults)
        faults = [
            replace(each, began=clear(each.began), ended=clear(each.ended))
            for each in (*record.outages, *self._misjudged, *record.faults)
        ]
        self._hardware = [each for each in record.faults if each.kind in OF_HARDWARE]
        self.causes = Causes(history, faults, reaction_seconds)
        self._delays = delays(in_order(record.history), record.faults, record.disturbed)
        self._watched = watched_seconds(in_order(record.history))
        self.problems = {
            "the run came to its end": record.errors,
            "enough faults": list(self._too_few_faults()),
            "no gap in the history": list(gaps(history)),
            "no promise broken": broken_promises(history, reaction_seconds=reaction_seconds),
            UNDELAYED: list(self._too_slow(reaction_seconds + _WRITING_SECONDS)),
            "every job succeeded": [
                f"{name} {'failed' if state else 'did not finish'}"
                for name, state in record.outcomes.items()
                if state != "Succeeded"
            ],
            "no restart without a cause": self.causes.unexplained,
            "no traceback": [log.name for log in record.logs if "Traceback" in log.read_text()],
            "memory flat": list(self._growth()),
            "usage counted right": list(self._miscount()),
        }
        if not record.plan.judges_memory:
            del self.problems["memory flat"]
        if not record.plan.judges_usage:
            del self.problems["usage counted right"]

    @property
    def failed(self):
        return {check: problems for check, problems in self.problems.items() if problems}

    def _too_few_faults(self):
        least = math.ceil(LEAST_FAULTS_PER_MINUTE * self._record.plan.minutes)
        if len(self._hardware) < least:
            yield f"{len(self._hardware)} hardware faults, of at least {least}"

    def _too_slow(self, limit):
        for each in sorted(self._delays, key=lambda each: -each.seconds):
            if each.seconds > limit:
                at = each.began - self._record.began
                yield f"{each.job}: {each.seconds:.1f} s {each.stage}, {at:.0f} s into the run"
        # A run that timed nothing has shown nothing.
        least = int(self._record.plan.minutes) // 2
        for stage in (TO_EVICT, TO_BIND):
            if (timed := len(self._seconds(stage))) < least:
                yield f"{timed} waits {stage} were undisturbed, of at least {least}"

    def _seconds(self, stage):
        return [each.seconds for each in self._delays if each.stage == stage]

    def _miscount(self):
        if abs(self._record.chip_seconds - self._watched) > TOLERANCE * self._watched:
            yield self._usage()

    def _usage(self):
        reported, watched = self._record.chip_seconds, self._watched
        off = f"{reported / watched - 1:+.2%}" if watched else "none"
        return f"{reported:,.0f} chip-seconds by piton usage, {watched:,.0f} by the watch ({off})"

    def _growth(self):
        if not (trend := self._record.memory.trend()):
            yield f"no replica led for {LONG_ENOUGH_SECONDS} s"
        elif not trend.is_flat:
            yield f"it grew from {trend.early_mib:.1f} to {trend.late_mib:.1f} MiB"

    def report(self):
        yield from (f"{subject:<16} {figures}" for subject, figures in self._figures())
        yield ""
        for check, problems in self.problems.items():
            yield f"{'FAILED' if problems else 'ok':<7}{check}"
            yield from (f"         {each}" for each in problems[:10])
            if len(problems) > 10:
                yield f"         and {len(problems) - 10} more"

    def _figures(self):
        record, culprits = self._record, self.causes.culprits
        seconds = max(record.calmed - record.began, 0)
        clear = max(record.clock.at(record.calmed) - record.clock.at(record.began), 0)
        yield "Storm", f"{seconds:.0f} s, {clear:.0f} s of them with clear connections"
        yield "Jobs", _tally(Counter(state or "unfinished" for state in record.outcomes.values()))
        yield "Hardware faults", _tally(Counter(each.kind for each in self._hardware))
        under = sum(bool(each.pod) for each in self._hardware)
        restarting = sum(each.kind in OF_HARDWARE for each in culprits)
        yield "", f"{under} under a running pod, {restarting} restarted a job"
        of_pods = [each for each in record.faults if each.kind not in OF_HARDWARE]
        yield "Pod endings", _tally(Counter(each.kind for each in of_pods))
        yield "", f"{sum(each.kind in (*OF_A_POD, FULL_DISK) for each in culprits)} restarted a job"
        costly = sum(each.kind == MISJUDGED for each in culprits)
        yield (
            "Nodes misjudged",
            f"{len(self._misjudged)} by Kubernetes, {costly} blamed for a failed bind or a crash",
        )
        yield "Incidents", _tally(self.causes.incidents)
        for subject, stage in (("Recoveries", TO_EVICT), ("", TO_BIND)):
            if waits := self._seconds(stage):
                figures = f"median {median(waits):.2f} s, longest {max(waits):.2f} s"
                yield subject, f"{len(waits)} waits {stage}: {figures}"
        yield "Usage", self._usage()
        yield "Quarantines", f"{record.releases} released"
        yield "Disturbances", _tally(record.disturbances)
        yield "Operators", f"{len(record.logs)} started, {len(record.memory.samples)} led"
        yield "History", f"{len(record.history)} changes, {record.replayed} of them replayed"
        if trend := record.memory.trend():
            early, late = f"{trend.early_mib:.1f} MiB early", f"{trend.late_mib:.1f} MiB late"
            yield "Memory", f"{early}, {late}, after leading for {trend.seconds} s"
        else:
            yield "Memory", f"not judged, as no replica led for {LONG_ENOUGH_SECONDS} s"


def _tally(counts):
    return f"{counts.total()}: {', '.join(f'{n} {kind}' for kind, n in counts.most_common())}"
