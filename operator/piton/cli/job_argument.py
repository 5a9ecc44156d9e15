"""JOB on the command line: NAME, NAMESPACE/NAME as the views print it, or kubectl's KIND/NAME."""

from typing import NamedTuple

import click

from piton.api.base import Key
from piton.cli.flags import is_namespace
from piton.cli.question import Question
from piton.cluster.wording import first_few
from piton.diagnostics.visible_cluster import NoAnswerError, Subject, VisibleCluster

# A job or a pod may be of any kind. "jobs" is likelier to be a namespace.
_IS_ASCEND_JOB = {
    **dict.fromkeys(("job", "pod", "pods", "po"), None),
    **dict.fromkeys(("acjob", "ascendjob", "ascendjobs"), True),
    **dict.fromkeys(("deploy", "deployment", "deployments", "sts", "statefulset"), False),
    **dict.fromkeys(("statefulsets", "vcjob", "pg", "podgroup", "podgroups", "gang"), False),
}


class Sought(NamedTuple):
    question: Question
    """With the namespace that JOB names, if it names one."""
    name: str
    ascend_job: bool | None = None

    def find(self, visible: VisibleCluster, namespace: str) -> Subject:
        if self.question.all_namespaces:
            places = sorted(
                {e.key.namespace for e in visible.subjects() if e.key.name == self.name}
            )
            if places[1:]:
                raise NoAnswerError(
                    f"there is a job {self.name} in {first_few(places)}. Choose one with -n"
                )
            namespace = next(iter(places), namespace)
        return visible.find(Key(namespace, self.name), ascend_job=self.ascend_job)


def sought(question: Question, job: str) -> Sought:
    prefix, _, name = job.rpartition("/")
    kind, has_group, _ = prefix.lower().partition(".")
    kind = kind.removesuffix("s") if has_group and kind not in _IS_ASCEND_JOB else kind
    if not prefix or (kind in _IS_ASCEND_JOB and prefix != question.namespace):
        return Sought(question, name, _IS_ASCEND_JOB.get(kind))
    if not is_namespace(prefix):
        raise click.ClickException(f"{prefix} is neither a kind of job nor a namespace")
    if question.namespace not in (None, "", prefix):
        raise click.ClickException(
            f"{job} is in namespace {prefix}, and -n says {question.namespace}"
        )
    return Sought(question._replace(namespace=prefix, all_namespaces=False), name)
