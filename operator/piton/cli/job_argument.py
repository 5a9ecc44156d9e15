"""Parses the argument JOB: NAME, NAMESPACE/NAME as Piton prints it, or kubectl's KIND/NAME."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import click

from piton.api.base import Key
from piton.cli.flags import SharedFlags, is_namespace
from piton.cluster.wording import first_few
from piton.diagnostics.errors import NoAnswerError
from piton.diagnostics.visible_cluster import Subject, VisibleCluster

OTHER_WORKLOADS = "For other workloads, use kubectl rollout or kubectl wait"
_NAME = re.compile(r"[a-z0-9][-.a-z0-9]*")
# None means any kind of job. "jobs" is left out, as it is likelier to be a namespace.
_IS_ASCEND_JOB = {
    **dict.fromkeys(("job", "pod", "pods", "po"), None),
    **dict.fromkeys(("acjob", "ascendjob", "ascendjobs"), True),
    **dict.fromkeys(("deploy", "deployment", "deployments", "sts", "statefulset"), False),
    **dict.fromkeys(("statefulsets", "vcjob", "pg", "podgroup", "podgroups", "gang"), False),
}


class JobArgument(NamedTuple):
    flags: SharedFlags
    """The command's flags, with the namespace that JOB names, if it names one."""
    name: str
    ascend_job: bool | None = None

    def find(self, visible: VisibleCluster) -> Subject:
        namespace = visible.namespace
        if self.flags.all_namespaces:
            keys = (job.key for job in visible.subjects())
            namespaces = sorted({key.namespace for key in keys if key.name == self.name})
            if len(namespaces) > 1:
                where = first_few(namespaces)
                raise NoAnswerError(f"there is a job {self.name} in {where}. Choose one with -n")
            namespace = next(iter(namespaces), namespace)
        return visible.find(Key(namespace, self.name), ascend_job=self.ascend_job)


def parse_job(flags: SharedFlags, job: str) -> JobArgument:
    prefix, _, name = job.rpartition("/")
    kind, has_group, _ = prefix.lower().partition(".")
    kind = kind.removesuffix("s") if has_group and kind not in _IS_ASCEND_JOB else kind
    if not prefix or (kind in _IS_ASCEND_JOB and prefix != flags.namespace):
        return JobArgument(flags, name, _IS_ASCEND_JOB.get(kind))
    if not is_namespace(prefix):
        raise click.ClickException(f"{prefix} is neither a kind of job nor a namespace")
    if flags.namespace and flags.namespace != prefix:
        raise click.ClickException(f"{job} is in namespace {prefix}, and -n says {flags.namespace}")
    return JobArgument(flags._replace(namespace=prefix, all_namespaces=False), name)


def parse_ascend_jobs(flags: SharedFlags, jobs: Iterable[str]) -> tuple[SharedFlags, list[str]]:
    """For a command that takes only AscendJobs, all of one namespace."""
    parsed = {job: parse_job(flags, job) for job in jobs}
    for job, argument in parsed.items():
        if argument.ascend_job is False or not _NAME.fullmatch(argument.name):
            raise click.ClickException(f"{job} is not an AscendJob. {OTHER_WORKLOADS}")
    if len(where := {each.flags for each in parsed.values()}) > 1:
        raise click.ClickException("the jobs must be in one namespace. Choose it with -n")
    return next(iter(where), flags), [each.name for each in parsed.values()]
