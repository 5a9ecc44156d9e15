"""How large a job may be. Each limit is far above real use, and is checked before any work."""

from pydantic_core import to_json

from piton.api import paths
from piton.api.reasons import Reason
from piton.cluster.objects.records import Job
from piton.workloads.errors import InvalidJobError

MOST_REPLICAS = 20_000
MOST_LEVELS = 64
# Kubernetes allows 256 KiB, and the PodGroup gets a copy of the job's with Piton's own added.
MOST_ANNOTATION_BYTES = 192 * 1024
# Every pod stores a copy of its template, and etcd holds 2 GiB by default.
MOST_TEMPLATE_BYTES = 512 * 1024
MOST_POD_BYTES_IN_ALL = 1024**3


def check_limits(job: Job) -> None:
    size = sum(len(key) + len(value.encode()) for key, value in job.meta.annotations.items())
    if size > MOST_ANNOTATION_BYTES:
        raise _exceeded(("metadata", "annotations"), _too_large(size, MOST_ANNOTATION_BYTES))
    roles = job.spec.get("replicaSpecs")
    for name, role in roles.items() if isinstance(roles, dict) else ():
        if _is_deeper_than(role, MOST_LEVELS):
            problem = f" is nested more than {MOST_LEVELS} levels deep. No pod needs that."
            raise _exceeded((*paths.ROLES, name), problem)
        if (size := len(to_json(role))) > MOST_TEMPLATE_BYTES:
            raise _exceeded(paths.template(name), _too_large(size, MOST_TEMPLATE_BYTES))
        pods = role.get("replicas") if isinstance(role, dict) else None
        if isinstance(pods, int) and pods <= MOST_REPLICAS and pods * size > MOST_POD_BYTES_IN_ALL:
            problem = _too_large(pods * size, MOST_POD_BYTES_IN_ALL)
            raise _exceeded(paths.template(name), f", copied to {pods} pods,{problem}")


def _exceeded(path: paths.Path, problem: str) -> InvalidJobError:
    return InvalidJobError(Reason.LIMIT_EXCEEDED, f"{paths.dotted(path)}{problem}", path)


def _too_large(size: int, limit: int) -> str:
    return (
        f" has {size // 1024:,} KiB, and the limit is {limit // 1024:,} KiB."
        " Move scripts and data to a ConfigMap or a volume."
    )


def _is_deeper_than(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inside = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper_than(each, levels - 1) for each in inside)
