"""The PodGroup, Service and pods of a job, named and labelled as MindCluster's are."""

from collections import Counter

from piton.api import names, resources
from piton.api.base import Json, Key
from piton.api.core import REQUIRED
from piton.api.devices import CONFIGURATION_KEYS
from piton.api.quantity import format_quantity, parse_quantity
from piton.api.share import SHARE_KEYS
from piton.api.terms import Placement, Terms
from piton.api.volcano import PodGroupSpec
from piton.cluster.actions import manifest
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.objects.requirements import requests_of
from piton.workloads.ascendjob.environment import Addresses, environment
from piton.workloads.ascendjob.resolved_job import ResolvedJob, Slot
from piton.workloads.ascendjob.role import Role

# Only a bind may set these. A template copied from a running pod would claim that pod's chips.
_BIND_ANNOTATIONS = (
    *BY_RESOURCE,
    *names.NETWORK_ANNOTATIONS,
    names.NPU_CORE,
    names.ASCEND_REAL,
    *CONFIGURATION_KEYS,
    *SHARE_KEYS.values(),
    names.PREDICATE_TIME,
)


def group_labels(resolved: ResolvedJob) -> dict[str, str]:
    labels = resolved.labels | {names.SUB_HEALTHY_STRATEGY: resolved.options.sub_health.value}
    if names.RECOVER_STRATEGY in resolved.annotations:
        labels[names.PROCESS_RECOVER_ENABLE] = "on"
    return labels


def pod_group(resolved: ResolvedJob) -> Json:
    policy, labels = resolved.spec.run_policy.scheduling_policy, group_labels(resolved)
    terms = {names.TERMS: resolved.terms.model_dump_json(by_alias=True)}
    spec = PodGroupSpec(
        min_member=resolved.minimum,
        min_task_member={role.label: role.replicas for role in resolved.roles},
        queue=policy.queue,
        priority_class_name=policy.priority_class,
    ).to_wire()
    minimum = policy.min_resources or _minimum_requests(resolved)
    spec["minResources"] = {name: format_quantity(amount) for name, amount in minimum.items()}
    metadata = _owned(resolved, labels=labels, annotations=resolved.annotations | terms)
    return manifest(resources.POD_GROUP, resolved.job.group, metadata, spec=spec)


def service_key(resolved: ResolvedJob, leader: Role) -> Key:
    return Key(resolved.job.meta.namespace, resolved.pod_name(leader, 0))


def service(resolved: ResolvedJob, leader: Role) -> Json:
    labels = _identity_labels(resolved, leader, 0)
    ports = {
        (port["containerPort"], port.get("protocol") or "TCP"): port.get("name")
        # Last wins, so that the leader's own port keeps its name.
        for port in sorted(_ports(leader), key=lambda p: p.get("name") == names.LEADER_PORT_NAME)
    }
    spec = {
        "selector": labels,
        "ports": [
            {"name": name or f"{protocol.lower()}-{number}", "port": number, "protocol": protocol}
            for (number, protocol), name in ports.items()
        ],
    }
    key = service_key(resolved, leader)
    return manifest(resources.SERVICE, key, _owned(resolved, labels=labels), spec=spec)


def pod(
    resolved: ResolvedJob, slot: Slot, attempt: int, terms: Terms, addresses: Addresses
) -> Json:
    """`resolved` and `terms` must be at the size of the attempt."""
    role, job = slot.role, resolved.job
    written = role.template.metadata
    labels = written.labels | _identity_labels(resolved, role, slot.replica)
    labels |= share.as_keys() if (share := role.requirements.share) else {}
    labels[names.VERSION] = str(attempt)
    if role.leads:
        labels[names.JOB_ROLE] = "master"
    annotations = {k: v for k, v in written.annotations.items() if k not in _BIND_ANNOTATIONS} | {
        names.RANK_INDEX: str(slot.rank),
        names.GROUP_NAME: job.group.name,
        names.VOLCANO_GROUP_NAME: job.group.name,
        names.TASK_SPEC: role.label,
        names.ATTEMPT: str(attempt),
        names.REVISION: terms.revision,
        names.TEMPLATE_HASH: resolved.template_hashes[role.label],
    }
    if terms.elastic:
        annotations[names.SIZE] = str(terms.replicas)
    env = _merged_env(role.raw_main.get("env") or [], environment(resolved, slot, addresses))
    main: Json = role.raw_main | {"env": env, "ports": _ports(role)}
    if role.requests:
        written_resources = main.get("resources") or {}
        requests = (written_resources.get("requests") or {}) | dict(role.requests)
        main["resources"] = written_resources | {"requests": requests}
    spec = role.raw_template["spec"]
    if role.placement & Placement.ANTI_AFFINITY:
        spec = spec | {"affinity": _with_anti_affinity(resolved, role, spec.get("affinity") or {})}
    spec = spec | {
        "containers": [main if c["name"] == main["name"] else c for c in spec["containers"]],
        "restartPolicy": "Never" if role.restart_policy == "ExitCode" else role.restart_policy,
        "schedulerName": scheduler_of(resolved, role),
    }
    finalizers = list(written.finalizers)
    metadata = _owned(resolved, labels=labels, annotations=annotations, finalizers=finalizers)
    key = Key(job.meta.namespace, resolved.pod_name(role, slot.replica))
    return manifest(resources.POD, key, metadata, spec=spec)


def scheduler_of(resolved: ResolvedJob, role: Role) -> str:
    named = role.template.spec.scheduler_name or resolved.spec.scheduler_name
    return named or resolved.settings.scheduler_name


def _with_anti_affinity(resolved: ResolvedJob, role: Role, affinity: Json) -> Json:
    peers = {names.JOB_NAME: resolved.job.meta.name, names.REPLICA_TYPE: role.label}
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": peers}}
    apart = affinity.get("podAntiAffinity") or {}
    return affinity | {"podAntiAffinity": apart | {REQUIRED: [*(apart.get(REQUIRED) or ()), term]}}


def _owned(resolved: ResolvedJob, **metadata: object) -> Json:
    return {"ownerReferences": [resolved.job.as_owner.to_wire()], **metadata}


def _identity_labels(resolved: ResolvedJob, role: Role, replica: int) -> dict[str, str]:
    name = resolved.job.meta.name
    return {
        names.OPERATOR_NAME: "ascendjob-controller",
        names.SHORT_GROUP_NAME: resources.ASCEND_JOB.group,
        names.JOB_NAME: name,
        names.SHORT_JOB_NAME: name,
        names.REPLICA_TYPE: role.label,
        names.SHORT_REPLICA_TYPE: role.label,
        names.REPLICA_INDEX: str(replica),
        names.SHORT_REPLICA_INDEX: str(replica),
    }


def _ports(role: Role) -> list[Json]:
    ports: list[Json] = role.raw_main.get("ports") or []
    if role.leads and all(port.name != names.LEADER_PORT_NAME for port in role.main.ports):
        # Declaring one port twice is an error under hostNetwork.
        others = [port for port in ports if port["containerPort"] != role.port]
        same = next((port for port in ports if port["containerPort"] == role.port), {})
        if not same.get("name"):
            return [*others, same | {"name": names.LEADER_PORT_NAME, "containerPort": role.port}]
    return ports


def _merged_env(written: list[Json], injected: list[Json]) -> list[Json]:
    """Our variables win, but in the author's position, so that a later $(NAME) still resolves."""
    return list({str(each.get("name")): each for each in (*written, *injected)}.values())


def _minimum_requests(resolved: ResolvedJob) -> Counter[str]:
    total = Counter[str]()
    for role, pods in resolved.first_pods(resolved.minimum):
        added = Counter({name: parse_quantity(amount) for name, amount in role.requests.items()})
        for resource, amount in (Counter(requests_of(role.template.spec)) + added).items():
            total[resource] += amount * pods
    return total
