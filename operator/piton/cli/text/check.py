"""Prints `piton check`, with FILE:LINE prefixes that editors and CI systems can follow."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from piton.api import names
from piton.api.names import DEFAULT_QUEUE
from piton.cli.terminal import Painted, Screen
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.wording import count, first_few
from piton.diagnostics.check.outlook import Outlook, RoleOutlook
from piton.diagnostics.check.review import Review, Reviews, Severity

_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow"}
_KINDS_NAMED = 20


def show(screen: Screen, reviews: Reviews) -> None:
    for review in reviews.files:
        show_findings(screen, review)
        for job in review.jobs:
            if job.outlook:
                screen.gap()
                place = Painted(f"{review.file}:{job.line}: ", bold=True)
                screen.say(place, f"job {job.name}", hang=4)
                screen.table(list(_outlook(job.outlook)), indent=2)
                screen.gap()
    screen.gap()
    screen.say(_summary(reviews.files))
    for note in reviews.unseen:
        screen.say(note)


def show_findings(screen: Screen, review: Review) -> None:
    for each in review.findings:
        names_field = each.message.startswith(each.field.partition("[")[0])
        screen.say(
            Painted(f"{review.file}:{each.line}: ", bold=True),
            Painted(f"{each.severity}: ", _COLOURS[each.severity]),
            f"{each.code}: {each.message}" + ("" if names_field else f" [{each.field}]"),
            hang=4,
        )


def _devices(number: float, resource: str) -> str:
    if not number:
        return "no chips"
    name = resource.removeprefix(names.VENDOR_PREFIX)
    return count(number, f"{name} chip") if resource in BY_RESOURCE else f"{number} {name}"


def _role(role: RoleOutlook) -> str:
    last = role.first_rank + role.pods - 1
    ranks = f"{role.first_rank}-{last}" if role.pods > 1 else last
    return f"{role.name} {ranks} ({role.pods} x {role.devices_per_pod})"


def _outlook(outlook: Outlook) -> Iterator[tuple[str, str]]:
    size = f"{count(outlook.pods, 'pod')} with {_devices(outlook.devices, outlook.resource)}"
    if outlook.elastic:
        start = f" It runs with as many as fit, from {outlook.minimum}."
    elif outlook.minimum < outlook.pods:
        start = f" It starts once {outlook.minimum} fit."
    else:
        start = " All start together." if outlook.pods > 1 else ""
    suspended = " It is suspended." if outlook.suspended else ""
    is_named = outlook.queue != DEFAULT_QUEUE
    queue = f"Queue {outlook.queue}" if is_named else "its namespace's Queue"
    yield "Pods", f"{size}, in {queue}.{start}{suspended}"
    yield "Ranks", ", ".join(map(_role, outlook.roles))
    if outlook.network:
        yield "Network", outlook.network
    responses = outlook.responses
    yield "Chip or node fails", responses.chip_or_node_fault
    yield "Hardware slows", responses.sub_health
    yield "Process crashes", responses.crash
    yield "Job hangs", responses.hang
    yield "Pod is deleted", responses.deleted_pod
    yield "Limit", responses.limit


def _by_kind(kinds: Iterable[str]) -> list[str]:
    return [count(number, kind) for kind, number in sorted(Counter(kinds).items())]


def _summary(reviews: Sequence[Review]) -> str:
    checked = ["AscendJob" for each in reviews for _ in each.jobs]
    checked += (other.kind for each in reviews for other in each.objects)
    objects = first_few(_by_kind(checked), limit=_KINDS_NAMED) or "Nothing to check"
    found = (count(sum(each.count(level) for each in reviews), level) for level in Severity)
    others = Counter(kind for each in reviews for kind in each.passed_over)
    kinds = first_few((f"{n} {kind}" for kind, n in sorted(others.items())), limit=_KINDS_NAMED)
    passed = f" Passed over, with no pod template for Piton: {kinds}." if others else ""
    return f"{objects} in {count(len(reviews), 'file')}: {', '.join(found)}.{passed}"
