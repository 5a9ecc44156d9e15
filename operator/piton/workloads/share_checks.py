"""The mistakes that a job can make in asking for shares of chips."""

from collections.abc import Iterator, Mapping

from piton.api import names, paths
from piton.api.codes import Code
from piton.api.paths import Remark
from piton.api.reasons import Reason
from piton.api.share import ALL_CORES, SHARE_KEYS, SHARING_POLICY, Share, SharePolicy
from piton.api.text import whole_number
from piton.cluster.hardware.families import FAMILIES
from piton.cluster.wording import NAMED, choose_from, either, quoted
from piton.workloads.chip_request import ChipRequest

_MOST_MEMORY = 2**31 - 1
_NUMBERS = {
    names.SHARE_CORES: (ALL_CORES, f"1 to {ALL_CORES}, the per cent of a chip's cores"),
    names.SHARE_MEMORY: (_MOST_MEMORY, "a number of MiB, with no unit"),
}
_SHARED = [family.resource for family, row in FAMILIES.items() if row.most_shared_memory]


def asks_for_shares(request: ChipRequest) -> bool:
    is_labelled = any(key.startswith(names.SOFT_SHARE_PREFIX) for key in request.labels)
    return is_labelled or request.share is not None or request.policy == SHARING_POLICY


def share_errors(request: ChipRequest) -> Iterator[Remark]:
    if request.policy != SHARING_POLICY:
        found = f"is {quoted(request.policy)}" if request.policy else "is missing"
        problem = (
            f"labels ask for a share of a chip, but annotation {names.SCHEDULE_POLICY} {found}."
            f" Set it to {SHARING_POLICY}, or remove the labels."
        )
        yield _error(paths.annotation(names.SCHEDULE_POLICY), problem)
    yield from _label_errors(request.labels, request.annotations)
    if share := Share.read(request.labels):
        yield from _request_errors(request, share)
    if request.labels.get(names.TOR_AFFINITY, "null") not in ("", "null"):
        problem = f"label {names.TOR_AFFINITY} places whole nodes, not shares of chips. Use null."
        yield Remark(paths.label(names.TOR_AFFINITY), problem, Reason.INVALID_ARGUMENT)


def _label_errors(labels: Mapping[str, str], annotations: Mapping[str, str]) -> Iterator[Remark]:
    known = SHARE_KEYS.values()
    ours = (key for key in labels if key.startswith(names.SOFT_SHARE_PREFIX))
    for key in [each for each in ours if each not in known][:NAMED]:
        yield _error(paths.label(key), f"label {key} is unknown. {choose_from(key, known)}")
    for key in known:
        value = labels.get(key)
        if key in _NUMBERS:
            most, legal = _NUMBERS[key]
            is_legal, fix = 1 <= (whole_number(value or "") or 0) <= most, f"Use {legal}."
        else:
            is_legal, fix = value in tuple(SharePolicy), choose_from(value or "", [*SharePolicy])
        if value is None and key in annotations:
            yield _error(paths.annotation(key), f"{key} is an annotation. Make it a label.")
        elif not is_legal:
            found = "is missing" if value is None else f"is {quoted(value)}"
            yield _error(paths.label(key), f"label {key} {found}. {fix}")


def _request_errors(request: ChipRequest, share: Share) -> Iterator[Remark]:
    for part in (each for each in request.parts if each.requirements.resource):
        asked = part.requirements
        if asked.resource not in _SHARED:
            problem = f"asks for {asked.resource}, which cannot be shared. Use {either(_SHARED)}."
        elif not asked.share:
            problem = (
                f"asks for {asked.units} {asked.resource}, but label {names.SHARE_CORES} is"
                f" {share.cores}. Make them equal, or the kubelet would refuse the pod."
            )
        elif asked.share != share:
            problem = f"has other {names.SOFT_SHARE_PREFIX}* labels than the rest. Make them equal."
        else:
            continue
        yield _error(part.asked_at, f"{part.field} {problem}")


def _error(path: paths.Path, problem: str) -> Remark:
    return Remark(path, problem, Reason.INVALID_RESOURCE_REQUEST)


def share_warnings(request: ChipRequest) -> Iterator[Remark]:
    """Too much memory is no error, as only a node says how much its chips have."""
    share, family = request.share, request.family
    if share and request.options.spare_nodes:
        text = f"{names.SPARE_NODES} does nothing, as a spare is a node of whole chips."
        yield Remark(paths.annotation(names.SPARE_NODES), text, Code.NO_EFFECT)
    if share and request.options.checks_nodes:
        text = f"{names.CHECK_NODES} does nothing, as a shared node cannot run a pair check."
        yield Remark(paths.annotation(names.CHECK_NODES), text, Code.NO_EFFECT)
    if share and family and share.memory > (most := FAMILIES[family].most_shared_memory) > 0:
        text = (
            f"Label {names.SHARE_MEMORY} asks for {share.memory} MiB, and no known {family.model}"
            f" chip has over {most}. The job waits until a node has such chips."
        )
        yield Remark(paths.label(names.SHARE_MEMORY), text, Code.INVALID_VALUE)
