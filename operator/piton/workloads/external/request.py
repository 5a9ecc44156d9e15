"""What an external workload asks for, and what in that will not act. `piton check` reads it too."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from piton.api import names, paths
from piton.api.codes import Code
from piton.api.paths import Remark
from piton.api.progress import OnHang
from piton.api.settings import Settings
from piton.api.share import Share
from piton.api.text import whole_number
from piton.cluster.objects.pod import Pod, tables_in
from piton.cluster.objects.pod_sets import PodSet
from piton.cluster.objects.records import Group
from piton.cluster.wording import quoted
from piton.workloads import options
from piton.workloads.ascendjob.advice import value_warnings
from piton.workloads.ascendjob.role_keys import RULES
from piton.workloads.chip_request import ChipRequest, Part
from piton.workloads.external import sizing
from piton.workloads.pod_advice import pod_warnings

_INHERITED_LABELS = (*options.LABELS, names.APP, names.JOB_ID, names.OME_SERVICE)
_INHERITED_ANNOTATIONS = (*options.ANNOTATIONS, names.TOPOLOGY_MODE, names.TOPOLOGY_TIER)
_JOB_NAME_LABELS = (names.JOB_NAME, names.VOLCANO_JOB_NAME, names.DEPLOY_NAME)


def with_shares(group: Group, owner_set: PodSet | None, pods: Iterable[Pod]) -> list[Pod]:
    """The labels that ask for a share may stand on the workload, and not on its pods."""
    share = Share.read((owner_set.meta.labels if owner_set else {}) | group.meta.labels)
    return [pod.sharing(share) if share and not pod.node else pod for pod in pods]


def chip_request(
    settings: Settings, group: Group, owner_set: PodSet | None, pods: Sequence[Pod], replicas: int
) -> ChipRequest:
    # An idle server looks hung, so another controller's workload is watched only if it asks.
    labels: dict[str, str] = {names.ON_HANG: OnHang.IGNORE}
    labels |= (owner_set.meta.labels if owner_set else {}) | group.meta.labels
    annotations = (owner_set.meta.annotations if owner_set else {}) | group.meta.annotations
    alike = {(pod.role, pod.requirements): pod for pod in pods}
    for pod in alike.values():
        labels |= {k: v for k, v in pod.meta.labels.items() if k in _INHERITED_LABELS}
        annotations |= {
            k: v for k, v in pod.meta.annotations.items() if k in _INHERITED_ANNOTATIONS
        }
        if pod.instance and pod.instance.is_one_pod:
            annotations[names.RECOVER_POLICY_PATH] = "pod"
    counts = Counter((pod.role, pod.requirements) for pod in pods[:replicas])
    if pods:
        # Pods that do not exist yet are taken to be like the newest.
        counts[pods[-1].role, pods[-1].requirements] += max(replicas - len(pods), 0)
    parts = []
    for kind, pod in alike.items():
        if counts[kind]:
            field = f"role {pod.role}" if pod.role else "the pod template"
            may_lack_chips = pod.meta.annotations.get(names.SKIP_PLUGIN) == "enabled"
            parts.append(Part(field, counts[kind], pod.requirements, may_lack_chips))
    return ChipRequest(labels, annotations, tuple(parts), settings)


def warnings(
    request: ChipRequest, owner_set: PodSet | None, pods: Sequence[Pod]
) -> Iterator[Remark]:
    yield from value_warnings(request)
    strategy = request.labels.get(names.SUB_HEALTHY_STRATEGY)
    if strategy == request.options.sub_health and request.options.strategy.starts_spare:
        text = (
            f"{strategy} needs an AscendJob, as only its controller makes a spare pod. This job"
            " restarts instead, once it would fit elsewhere."
        )
        yield Remark(paths.label(names.SUB_HEALTHY_STRATEGY), text, Code.NO_EFFECT)
    written = {**request.annotations, **(pods[-1].meta.annotations if pods else {})}
    for key in sorted(written.keys() & RULES.keys()):
        text = f"Annotation {key} does nothing, as only an AscendJob has roles."
        yield Remark(paths.annotation(key), text, Code.NO_EFFECT)
    if request.options.time_limit and (owner_set or any(map(sizing.is_replica, pods))):
        text = f"Annotation {names.TIME_LIMIT} does nothing, as its replicas never end."
        yield Remark(paths.annotation(names.TIME_LIMIT), text, Code.NO_EFFECT)
    for key in (each for each in sizing.MINIMUM_KEYS if each in written):
        if not (asked := whole_number(written[key])):
            text = f"{key} is {quoted(written[key])}, which counts as unset. Use 1 or more."
            yield Remark(paths.annotation(key), text, Code.INVALID_VALUE)
        elif asked > 1 and owner_set and owner_set.one_at_a_time:
            fix = "Set podManagementPolicy: Parallel."
            text = f"{key} counts as 1, as the pods are made one by one. {fix}"
            yield Remark(paths.annotation(key), text, Code.CONFLICTING_SETTINGS)
    volumes = pods[-1].table_volumes if pods and not request.settings.rank_table_directory else ()
    if volumes and not any(map(tables_in, volumes)):
        text = f"Volume {names.RANK_TABLE_VOLUME} gets no file without setting rankTableDirectory."
        yield Remark(("spec", "volumes"), text, Code.NO_EFFECT)
    yield from _unnamed_share(pods[-1]) if pods else ()
    for part in request.parts[-1:]:
        yield from pod_warnings(part, ("spec",), request.options)


def _unnamed_share(pod: Pod) -> Iterator[Remark]:
    """The device plugin files a pod's quota under the name of its job."""
    # Volcano's controller labels the pods of its Jobs, each of which has a task.
    is_named = pod.role or not pod.meta.labels.keys().isdisjoint(_JOB_NAME_LABELS)
    if pod.requirements.share and not is_named:
        text = (
            f"Without label {names.DEPLOY_NAME}, the device plugin writes no quota file, and"
            " nothing holds the pod to its share. Add the label to the pod template."
        )
        yield Remark(("metadata", "labels"), text, Code.NO_EFFECT)
