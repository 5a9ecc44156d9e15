"""What a pod needs from a node. Pods with equal demands can swap places."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from piton.api import core, names
from piton.api.quantity import UNIT
from piton.model import selectors
from piton.model.chips import BY_RESOURCE, Family
from piton.model.selectors import Selector
from piton.model.slices import Wish

_DEVICE_PREFIXES = (f"{names.VENDOR_PREFIX}Ascend", f"{names.VENDOR_PREFIX}npu")
_ANY_ADDRESS = ("", "0.0.0.0")


class HostPort(NamedTuple):
    port: int
    protocol: str
    address: str

    def clashes_with(self, other: "HostPort") -> bool:
        overlap = self.address == other.address or any(
            address in _ANY_ADDRESS for address in (self.address, other.address)
        )
        return overlap and (self.port, self.protocol) == (other.port, other.protocol)


class Toleration(NamedTuple):
    key: str
    operator: str
    value: str
    effect: str

    def tolerates(self, taint: core.Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        return self.operator == "Exists" or self.value == taint.value


class NodeTerm(NamedTuple):
    labels: Selector
    fields: Selector


class PodTerm(NamedTuple):
    """One required term of pod affinity or anti-affinity."""

    topology_key: str
    selector: Selector | None
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None


class Demand(NamedTuple):
    requests: tuple[tuple[str, int], ...] = ()
    resource: str = ""
    """The Ascend resource that it asks for, if any."""
    units: int = 0
    chips: int = 0
    """The units, if they are whole chips."""
    wish: Wish | None = None
    """If they are AI cores."""
    kin: Selector | None = None
    """The pods that it would most like to be near."""
    node_selector: Selector = ()
    node_terms: tuple[NodeTerm, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()
    ports: tuple[HostPort, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    unsupported: tuple[str, ...] = ()
    """Hard constraints that Piton cannot honour, by field."""

    @property
    def family(self) -> Family | None:
        return BY_RESOURCE.get(self.resource)


def demand_of(spec: core.PodSpec, namespace: str, labels: selectors.Labels) -> Demand:
    requests = requests_of(spec)
    resource = next((name for name in requests if name.startswith(_DEVICE_PREFIXES)), "")
    units, liked = requests.get(resource, 0) // UNIT, spec.affinity.pod_affinity.preferred
    required = spec.affinity.node_affinity.required
    return Demand(
        requests=tuple(sorted(requests.items())),
        resource=resource,
        units=units,
        chips=units if resource in BY_RESOURCE else 0,
        wish=_wish(units, labels) if resource == names.NPU_CORE else None,
        kin=selectors.from_label_selector(liked[0].pod_affinity_term.label_selector)
        if liked
        else None,
        node_selector=selectors.from_labels(spec.node_selector),
        node_terms=tuple(map(_node_term, required.node_selector_terms)) if required else None,
        tolerations=tuple(
            Toleration(t.key, t.operator, t.value, t.effect) for t in spec.tolerations
        ),
        ports=tuple(_host_ports(spec)),
        affinity=_pod_terms(spec.affinity.pod_affinity, namespace),
        anti_affinity=_pod_terms(spec.affinity.pod_anti_affinity, namespace),
        unsupported=tuple(_unsupported(spec)),
    )


def requests_of(spec: core.PodSpec) -> dict[str, int]:
    """What the kubelet will charge for the pod. It fails a pod that does not fit."""
    sidecars: Counter[str] = Counter()
    while_starting: Counter[str] = Counter()
    for container in spec.init_containers:
        if _is_sidecar(container):
            sidecars.update(container.resources.effective)
        else:
            while_starting |= sidecars + Counter(container.resources.effective)
    running = sum((Counter(each.resources.effective) for each in spec.containers), sidecars)
    peak = dict(running | while_starting) | spec.resources.requests
    return dict(Counter(peak) + Counter(spec.overhead))


def _wish(cores: int, labels: selectors.Labels) -> Wish:
    return Wish(cores, labels.get(names.VNPU_LEVEL, "low"), labels.get(names.VNPU_DVPP, "null"))


def _is_sidecar(init_container: core.Container) -> bool:
    return init_container.restart_policy == "Always"


def _host_ports(spec: core.PodSpec) -> Iterator[HostPort]:
    for container in (*spec.containers, *filter(_is_sidecar, spec.init_containers)):
        for port in container.ports:
            if number := port.host_port or (port.container_port if spec.host_network else 0):
                yield HostPort(number, port.protocol, port.host_ip)


def _node_term(term: core.NodeSelectorTerm) -> NodeTerm:
    return NodeTerm(
        selectors.from_expressions(term.match_expressions),
        selectors.from_expressions(term.match_fields),
    )


def _pod_terms(affinity: core.PodAffinity, own_namespace: str) -> tuple[PodTerm, ...]:
    return tuple(
        PodTerm(
            term.topology_key,
            selectors.from_label_selector(term.label_selector),
            term.namespaces or (() if term.namespace_selector else (own_namespace,)),
            selectors.from_label_selector(term.namespace_selector),
        )
        for term in affinity.required
    )


def _unsupported(spec: core.PodSpec) -> Iterator[str]:
    if spec.resource_claims:
        yield "resourceClaims"
    if spec.scheduling_gates:
        yield "schedulingGates"
    spread = spec.topology_spread_constraints
    if any(constraint.get("whenUnsatisfiable") != "ScheduleAnyway" for constraint in spread):
        yield "topologySpreadConstraints with DoNotSchedule"
    for volume in spec.volumes:
        for source in ("persistentVolumeClaim", "ephemeral"):
            if source in volume:
                yield f"volumes[{volume.get('name')}].{source}"
