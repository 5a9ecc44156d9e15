"""What a pod needs from a node. Pods with equal requirements can swap places."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from pydantic import BaseModel
from pydantic_core import to_json

from piton.api import core, names
from piton.api.base import Json, ObjectMeta
from piton.api.quantity import UNIT
from piton.api.share import ALL_CORES, Share
from piton.cluster.hardware.families import BY_RESOURCE, Family
from piton.cluster.hardware.vnpu import VnpuRequest
from piton.cluster.objects import selectors
from piton.cluster.objects.selectors import Labels, Selector, shared_set

NPU_PREFIXES = (f"{names.VENDOR_PREFIX}Ascend", f"{names.VENDOR_PREFIX}npu")


class HostPort(NamedTuple):
    port: int
    protocol: str
    address: str
    """Empty for every address."""


class Toleration(NamedTuple):
    key: str
    value: str | None
    """None for any value. An empty key or effect also stands for any."""
    effect: str


class NodeTerm(NamedTuple):
    labels: Selector
    fields: Selector


class PodTerm(NamedTuple):
    """One term of pod affinity or anti-affinity."""

    topology_key: str
    selector: Selector | None
    namespaces: frozenset[str]
    namespace_selector: Selector | None


class Spread(NamedTuple):
    """One topology spread constraint."""

    topology_key: str
    selector: Selector | None
    namespace: str
    required: bool
    max_skew: int
    min_domains: int
    honors_affinity: bool
    honors_taints: bool


class Mount(NamedTuple):
    name: str
    """The claim's name, or for an ephemeral volume the part of it after the pod's name."""
    ephemeral: bool


class PodRequirements(NamedTuple):
    requests: tuple[tuple[str, int], ...] = ()
    resource: str = ""
    """The Ascend resource that the pod asks for, if any."""
    units: float = 0
    """How much of it. A share is a fraction of a chip, here and in `requests`."""
    chips: int = 0
    """The units, if they are whole chips."""
    vnpu: VnpuRequest | None = None
    """Set if the units are AI cores."""
    share: Share | None = None
    peers: Selector | None = None
    """The selector of the pod's first preferred pod affinity."""
    node_selector: Selector = ()
    node_terms: frozenset[NodeTerm] | None = None
    tolerations: frozenset[Toleration] = frozenset()
    ports: frozenset[HostPort] = frozenset()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: frozenset[PodTerm] = frozenset()
    spread: tuple[Spread, ...] = ()
    preferred_nodes: frozenset[tuple[NodeTerm, int]] = frozenset()
    preferred_pods: tuple[tuple[int, PodTerm], ...] = ()
    """Preferred pod affinity terms, each with its weight, which is negative for anti-affinity."""
    mounts: tuple[Mount, ...] = ()
    unsupported: tuple[str, ...] = ()
    """Hard constraints that Piton cannot honour, by field."""

    @property
    def family(self) -> Family | None:
        return BY_RESOURCE.get(self.resource)

    @property
    def as_written(self) -> int:
        """The units as the pod's spec has them, and as Kubernetes counts them."""
        return self.share.cores if self.share else int(self.units)

    @property
    def model(self) -> str:
        return self.family.model if self.family else self.resource

    def sharing(self, share: Share | None) -> "PodRequirements":
        """With the request read as this share. Unchanged unless it equals the share's cores."""
        if not share or share == self.share or not self.family or self.as_written != share.cores:
            return self
        requests = dict(self.requests) | {self.resource: share.cores * UNIT // ALL_CORES}
        return self._replace(
            requests=tuple(requests.items()), units=share.fraction, chips=0, share=share
        )

    def tolerates(self, taint: core.Taint) -> bool:
        forms = product((taint.key, ""), (taint.value, None), (taint.effect, ""))
        return not self.tolerations.isdisjoint(forms)


def asks_for_chips(container: core.Container) -> bool:
    amounts = container.resources.effective
    return any(amount and name.startswith(NPU_PREFIXES) for name, amount in amounts.items())


def requirements_of(
    spec: core.PodSpec, namespace: str, labels: Labels, status: core.PodStatus | None = None
) -> PodRequirements:
    requests, affinity = requests_of(spec, status), spec.affinity
    resource = next((name for name in requests if name.startswith(NPU_PREFIXES)), "")
    units = requests.get(resource, 0) // UNIT
    required = affinity.node_affinity.required
    liked = affinity.pod_affinity.preferred
    peers = liked[0].pod_affinity_term.label_selector if liked else None
    return PodRequirements(
        requests=tuple(sorted(requests.items())),
        resource=resource,
        units=units,
        chips=units if resource in BY_RESOURCE else 0,
        vnpu=_vnpu_request(units, labels) if resource == names.NPU_CORE else None,
        peers=selectors.from_label_selector(peers),
        node_selector=selectors.from_labels(spec.node_selector),
        node_terms=shared_set(map(_node_term, required.node_selector_terms)) if required else None,
        tolerations=shared_set(map(_toleration, spec.tolerations)),
        ports=shared_set(_host_ports(spec)),
        affinity=tuple(_pod_term(t, namespace) for t in affinity.pod_affinity.required),
        anti_affinity=shared_set(
            _pod_term(t, namespace) for t in affinity.pod_anti_affinity.required
        ),
        spread=tuple(_spread(each, namespace, labels) for each in spec.topology_spread_constraints),
        preferred_nodes=shared_set(_node_weights(affinity.node_affinity).items()),
        preferred_pods=tuple(_liked_pods(affinity, namespace)),
        mounts=tuple(dict.fromkeys(_mounts(spec))),
        unsupported=("resourceClaims",) if spec.resource_claims else (),
    )


def requests_of(spec: core.PodSpec, status: core.PodStatus | None = None) -> dict[str, int]:
    """What the kubelet will charge for the pod. It fails a pod that does not fit."""
    statuses = (*status.container_statuses, *status.init_container_statuses) if status else ()
    resized = {each.name: each for each in statuses if each.resources}
    running: Counter[str] = Counter()
    while_starting: Counter[str] = Counter()
    for container in spec.init_containers:
        if _is_sidecar(container):
            running.update(_container_requests(container, resized.get(container.name), status))
        else:
            for name, amount in container.resources.effective.items():
                while_starting[name] = max(while_starting[name], running[name] + amount)
    for container in spec.containers:
        running.update(_container_requests(container, resized.get(container.name), status))
    peak = dict(running | while_starting)
    # A pod-level limit can default the request. The API server does that on pods, not templates.
    lone_limits = {
        name: amount
        for name, amount in spec.resources.limits.items()
        if name not in peak or name.startswith("hugepages-")
    }
    return dict(Counter(peak | lone_limits | spec.resources.requests) + Counter(spec.overhead))


def _container_requests(
    container: core.Container, own: core.ContainerStatus | None, status: core.PodStatus | None
) -> Mapping[str, int]:
    """During a resize, the larger of what the container has and what it asks for."""
    wanted = container.resources.effective
    if not (status and own and own.resources):
        return wanted
    held = Counter(own.resources.requests) | Counter(own.allocated_resources)
    refused = any(
        (condition.type, condition.reason) == ("PodResizePending", "Infeasible")
        for condition in status.conditions
    )
    return held if refused else held | Counter(wanted)


def _vnpu_request(cores: int, labels: Labels) -> VnpuRequest:
    level, dvpp = labels.get(names.VNPU_LEVEL, "low"), labels.get(names.VNPU_DVPP, "null")
    return VnpuRequest(cores, level, dvpp)


def _is_sidecar(init_container: core.Container) -> bool:
    return init_container.restart_policy == "Always"


def _host_ports(spec: core.PodSpec) -> Iterator[HostPort]:
    for container in (*spec.containers, *filter(_is_sidecar, spec.init_containers)):
        for port in container.ports:
            if number := port.host_port or (port.container_port if spec.host_network else 0):
                address = "" if port.host_ip == "0.0.0.0" else port.host_ip
                yield HostPort(number, port.protocol, address)


def _toleration(written: core.Toleration) -> Toleration:
    value = None if written.operator == "Exists" else written.value
    return Toleration(written.key, value, written.effect)


def _node_weights(affinity: core.NodeAffinity) -> Counter[NodeTerm]:
    weights: Counter[NodeTerm] = Counter()
    for each in affinity.preferred:
        weights[_node_term(each.preference)] += each.weight
    return weights


def _node_term(term: core.NodeSelectorTerm) -> NodeTerm:
    labels = selectors.from_expressions(term.match_expressions)
    return NodeTerm(labels, selectors.from_expressions(term.match_fields))


def _pod_term(term: core.PodAffinityTerm, own_namespace: str) -> PodTerm:
    return PodTerm(
        term.topology_key,
        selectors.from_label_selector(term.label_selector),
        shared_set(term.namespaces or (() if term.namespace_selector else (own_namespace,))),
        selectors.from_label_selector(term.namespace_selector),
    )


def _liked_pods(affinity: core.Affinity, namespace: str) -> Iterator[tuple[int, PodTerm]]:
    for sign, terms in ((1, affinity.pod_affinity), (-1, affinity.pod_anti_affinity)):
        for each in terms.preferred:
            yield sign * each.weight, _pod_term(each.pod_affinity_term, namespace)


def _spread(written: core.SpreadConstraint, namespace: str, labels: Labels) -> Spread:
    selector = selectors.from_label_selector(written.label_selector)
    own = {key: labels[key] for key in written.match_label_keys if key in labels}
    return Spread(
        topology_key=written.topology_key,
        selector=None if selector is None else selector + selectors.from_labels(own),
        namespace=namespace,
        required=written.when_unsatisfiable != "ScheduleAnyway",
        max_skew=written.max_skew,
        min_domains=written.min_domains,
        honors_affinity=written.node_affinity_policy == "Honor",
        honors_taints=written.node_taints_policy == "Honor",
    )


def _mounts(spec: core.PodSpec) -> Iterator[Mount]:
    for volume in spec.volumes:
        # Nothing has validated a template's volumes, so check the type.
        if isinstance(source := volume.get("persistentVolumeClaim"), dict):
            yield Mount(str(source.get("claimName")), ephemeral=False)
        elif volume.get("ephemeral"):
            yield Mount(str(volume.get("name")), ephemeral=True)


def _keys(model: type[BaseModel]) -> frozenset[str]:
    return frozenset(field.alias or name for name, field in model.model_fields.items())


_SPEC_KEYS, _CONTAINER_KEYS = _keys(core.PodSpec) - {"nodeName"}, _keys(core.Container)
_RESIZE_KEYS = ("name", "resources", "allocatedResources")


def read_spec(raw: Json, meta: ObjectMeta) -> tuple[core.PodSpec, PodRequirements]:
    """Drop what differs between replicas (node, volumes besides claims), so they share a parse."""
    spec = {key: value for key, value in raw["spec"].items() if key in _SPEC_KEYS}
    for key in ("containers", "initContainers"):
        spec[key] = [
            {field: value for field, value in container.items() if field in _CONTAINER_KEYS}
            for container in spec.get(key) or ()
        ]
    volumes = spec.get("volumes") or ()
    spec["volumes"] = [v for v in volumes if "persistentVolumeClaim" in v or "ephemeral" in v]
    spread = spec.get("topologySpreadConstraints") or ()
    spread_keys = (key for each in spread for key in each.get("matchLabelKeys") or ())
    label_keys = (names.VNPU_LEVEL, names.VNPU_DVPP, *spread_keys)
    labels = tuple((key, meta.labels[key]) for key in label_keys if key in meta.labels)
    status = _resize_status(raw.get("status") or {})
    return _parse_cached(to_json(spec), meta.namespace, labels, to_json(status))


def _resize_status(status: Json) -> Json:
    """The parts of a pod's status that describe a resize."""
    sizes: Json = {
        key: [{field: each.get(field) for field in _RESIZE_KEYS} for each in status.get(key) or ()]
        for key in ("containerStatuses", "initContainerStatuses")
    }
    conditions = status.get("conditions") or ()
    return sizes | {"conditions": [c for c in conditions if c["type"] == "PodResizePending"]}


@lru_cache(maxsize=4096)
def _parse_cached(
    spec_text: bytes, namespace: str, labels: tuple[tuple[str, str], ...], status_text: bytes
) -> tuple[core.PodSpec, PodRequirements]:
    spec = core.PodSpec.model_validate_json(spec_text)
    status = core.PodStatus.model_validate_json(status_text)
    return spec, requirements_of(spec, namespace, dict(labels), status)
