"""`piton restart`: asks for a restart in the job's annotation, and sees whether it begins."""

import asyncio
import time

import click

from piton.api import names
from piton.api.base import Json
from piton.api.gang import GangStatus, Phase
from piton.api.reasons import Reason
from piton.api.resources import ASCEND_JOB, GANG, POD
from piton.cli.connection import Connection
from piton.cli.job_argument import OTHER_WORKLOADS
from piton.cluster.objects.records import Gang, Job
from piton.kube.client import ApiError, or_none
from piton.status.conditions import KEEPS_ITS_PODS, SPEC_ACCEPTED
from piton.workloads.ascendjob.edits import restart_request

_PATIENCE_SECONDS, _POLL_SECONDS = 10, 0.2


async def restart_job(connection: Connection, name: str) -> str:
    """Return the line to print."""
    job, status = await _read(connection, name)
    attempt = status.attempt
    if obstacle := _obstacle(job, status):
        raise click.ClickException(f"job {name} {obstacle}")
    if status.phase is Phase.STOPPING:
        return f"Job {name} is restarting already. Attempt {attempt} will have every edit."
    if refusal := await _refused_template(connection, job):
        raise click.ClickException(f"job {name} could get no new pods: {refusal}")
    await _ask(connection, job, restart_request(job.group, attempt))
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        job, status = await _read(connection, name)
        if status.attempt > attempt and status.phase is not Phase.SUSPENDED:
            return f"Job {name} is restarting, as attempt {status.attempt}."
        if obstacle := _obstacle(job, status):
            # Left in place, the request would stop the job whenever its edit was corrected.
            await _ask(connection, job, None)
            raise click.ClickException(f"job {name} {obstacle}")
        await asyncio.sleep(_POLL_SECONDS)
    return f"Job {name} will restart once the operator sees the request. If not, run: piton doctor"


async def _read(connection: Connection, name: str) -> tuple[Job, GangStatus]:
    client, namespace = connection.client, connection.namespace
    if not (raw := await or_none(client.call("GET", ASCEND_JOB.path(namespace, name)))):
        raise click.ClickException(
            f"no AscendJob {name} in namespace {namespace}. {OTHER_WORKLOADS}"
        )
    job = Job.parse(raw)
    gang = await or_none(client.call("GET", GANG.path(*job.group)))
    return job, Gang.parse(gang).status if gang else GangStatus()


async def _refused_template(connection: Connection, job: Job) -> str:
    """The operator would learn of it only after it had stopped the job."""
    path = POD.path(job.meta.namespace)
    for role, written in job.spec["replicaSpecs"].items():
        match written:
            case {"template": {"spec": dict(spec)}} if written.get("replicas") != 0:
                pod = {"metadata": {"generateName": f"{job.meta.name}-"}, "spec": spec}
            case _:
                continue
        try:
            await connection.client.call("POST", path, pod, dryRun="All", fieldValidation="Strict")
        except ApiError as error:
            # A full quota says 403, but will have room once the old pods are gone.
            if error.code in (400, 422):
                return f"{role}: {error}"
    return ""


async def _ask(connection: Connection, job: Job, request: str | None) -> None:
    patch: Json = {"metadata": {"annotations": {names.RESTART: request}}}
    await connection.client.call("PATCH", ASCEND_JOB.path(*job.meta.key), patch)


def _obstacle(job: Job, status: GangStatus) -> str:
    """Completes "job NAME ..."."""
    if job.status.conditions and job.status.conditions[-1].reason == Reason.JOB_VALID_FAILED:
        return f"is invalid: {job.status.conditions[-1].message}"
    if job.finished or status.is_over or job.meta.terminating:
        return "has ended. To run it again, delete it and apply it again"
    if status.phase is Phase.SUSPENDED:
        return "is suspended. Set spec.runPolicy.suspend to false to run it"
    if any(seat.succeeded for seat in status.seats):
        return "is about to end, as one of its pods has succeeded"
    if status.is_unplaced:
        return f"waits, and so gets every edit at once. Run: piton explain {job.meta.key}"
    for each in (each for each in job.status.conditions if each.type == SPEC_ACCEPTED):
        if each.message.endswith(KEEPS_ITS_PODS) or each.reason == Reason.NO_NODE_TO_MEASURE:
            return f"could get no new pods: {each.message}"
    return ""
