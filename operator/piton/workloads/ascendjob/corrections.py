"""A job that failed validation starts afresh once it is edited.

Its status names what was refused by a digest, as MindCluster's CRD keeps no observedGeneration and
a label changes no generation. So a job that nobody has touched never starts because Piton has
changed, and neither does one that MindCluster refused.
"""

from piton.api.reasons import Reason
from piton.cluster.objects.records import Job, digest_as_written

_REFUSED = "The job was refused as written, with digest "


def describe_refusal(job: Job) -> str:
    return f"{_REFUSED}{job.kept_digest or digest_as_written(job.meta, job.spec)}."


def was_edited_since_refusal(job: Job) -> bool:
    conditions = job.status.conditions
    if not conditions or conditions[-1].reason != Reason.JOB_VALID_FAILED:
        return False
    refusals = (each.message for each in conditions if each.message.startswith(_REFUSED))
    return any(each != describe_refusal(job) for each in refusals)
