"""Slips in a pod template that Kubernetes accepts, and that leave a job stuck or blind."""

from collections.abc import Iterator

from piton.api import names, paths
from piton.api.paths import Path, Remark
from piton.api.quantity import UNIT
from piton.cluster.hardware import kinds
from piton.workloads.ascendjob.resolved_job import Blueprint
from piton.workloads.ascendjob.role import Role

_TOO_FEW_BYTES = 10**6


def template_slips(blueprint: Blueprint) -> Iterator[Remark]:
    for role in (each for each in blueprint.roles if each.replicas):
        spec = (*paths.template(role.name), "spec")
        yield from _others_config_maps(role, spec, blueprint.job.meta.name)
        yield from _miscased_kind(role, spec)
        yield from _too_little_memory(role, spec)


def _others_config_maps(role: Role, spec: Path, job: str) -> Iterator[Remark]:
    """What is left when a manifest is copied and the job renamed."""
    mounted = (volume.get("configMap") for volume in role.raw_volumes)
    by_index = {
        n: str(each.get("name")) for n, each in enumerate(mounted) if isinstance(each, dict)
    }
    for prefix in (names.RANK_TABLE_PREFIX, names.RESET_CONFIG_PREFIX):
        for index, name in by_index.items():
            if name.startswith(prefix) and prefix + job not in by_index.values():
                yield Remark(
                    (*spec, "volumes", index, "configMap", "name"),
                    f"ConfigMap {name} is another job's. Did you mean {prefix}{job}?",
                )


def _miscased_kind(role: Role, spec: Path) -> Iterator[Remark]:
    for wanted in (
        each for each in role.demand.node_selector if each.key == names.ACCELERATOR_TYPE
    ):
        for value in (each for each in wanted.values if each != each.lower()):
            if kinds.of_accelerator_type(value.lower()) and not kinds.of_accelerator_type(value):
                yield Remark(
                    (*spec, "nodeSelector", wanted.key),
                    f"{wanted.key} is in lower case on nodes. Did you mean {value.lower()}?",
                )


def _too_little_memory(role: Role, spec: Path) -> Iterator[Remark]:
    if 0 < dict(role.demand.requests).get("memory", 0) < _TOO_FEW_BYTES * UNIT:
        text = (
            "A pod asks for under a megabyte of memory: m is a thousandth of a byte. Use Mi or Gi."
        )
        yield Remark((*spec, "containers"), text)
