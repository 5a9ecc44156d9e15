"""How large a job may be. Each limit is far above real use."""

from collections.abc import Sized
from itertools import chain

from pydantic_core import to_json

from piton.api import paths
from piton.api.ascendjob import MOST_REPLICAS
from piton.cluster.objects.records import Job
from piton.workloads.ascendjob.resolved_job import ResolvedJob
from piton.workloads.ascendjob.role_keys import MOST_ROLES
from piton.workloads.pod_limits import check_count, check_pod_limits, exceeded

MOST_LEVELS = 64
MOST_MAPS = 20_000
MOST_ENTRIES = 1000
# Kubernetes allows 256 KiB, and the PodGroup gets a copy of the job's with Piton's own added.
MOST_ANNOTATION_BYTES = 192 * 1024
# Every pod stores a copy of its template, and etcd holds 2 GiB by default.
MOST_TEMPLATE_BYTES = 512 * 1024
MOST_POD_BYTES_IN_ALL = 1024**3


def check_limits(job: Job) -> None:
    """The limits that are checked before the job is parsed."""
    size = sum(len(key) + len(value.encode()) for key, value in job.meta.annotations.items())
    if size > MOST_ANNOTATION_BYTES:
        raise exceeded(("metadata", "annotations"), _too_large(size, MOST_ANNOTATION_BYTES))
    roles = written if isinstance(written := job.spec.get("replicaSpecs"), dict) else {}
    check_count(paths.ROLES, len(roles), "roles", MOST_ROLES)
    for name, role in roles.items():
        maps = _count_maps(role, (*paths.ROLES, name))
        if (size := len(to_json(role))) > MOST_TEMPLATE_BYTES:
            raise exceeded(paths.template(name), _too_large(size, MOST_TEMPLATE_BYTES))
        check_count(paths.template(name), maps, "maps", MOST_MAPS)
        pods = role.get("replicas") if isinstance(role, dict) else None
        if isinstance(pods, int) and pods <= MOST_REPLICAS and pods * size > MOST_POD_BYTES_IN_ALL:
            problem = _too_large(pods * size, MOST_POD_BYTES_IN_ALL)
            raise exceeded(paths.template(name), f", copied to {pods} pods,{problem}")


def check_counts(resolved: ResolvedJob) -> None:
    """The limits on what costs time for each pod or each node."""
    entries: dict[paths.Path, Sized] = {("metadata", "labels"): resolved.job.meta.labels}
    for role in resolved.roles_with_pods:
        path, template = paths.template(role.name), role.template
        check_pod_limits(role.requirements, (*path, "spec"))
        entries |= {
            (*path, "metadata", "labels"): template.metadata.labels,
            (*path, "metadata", "annotations"): template.metadata.annotations,
            (*path, "spec", "containers"): template.spec.containers,
            (*path, "spec", "initContainers"): template.spec.init_containers,
            (*path, "spec", "containers", role.main_index, "env"): role.raw_main.get("env") or (),
        }
    for path, written in entries.items():
        check_count(path, len(written), "entries", MOST_ENTRIES)


def _too_large(size: int, limit: int) -> str:
    return (
        f" has {size // 1024:,} KiB, and the limit is {limit // 1024:,} KiB."
        " Move scripts and data to a ConfigMap or a volume."
    )


def _count_maps(role: object, path: paths.Path) -> int:
    level, maps = [role], 0
    for _ in range(MOST_LEVELS + 1):
        lists = [each for each in level if isinstance(each, list)]
        dicts = [each.values() for each in level if isinstance(each, dict)]
        if not (lists or dicts):
            return maps
        level, maps = list(chain(*lists, *dicts)), maps + len(dicts)
    raise exceeded(path, f" is nested more than {MOST_LEVELS} levels deep. No pod needs that.")
