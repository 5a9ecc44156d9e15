"""What will happen to a valid job: its pods, chips and ranks, and the response to each fault."""

from piton.api import names
from piton.api.base import Wire
from piton.api.network import Policy
from piton.api.progress import OnHang
from piton.api.quantity import Amount
from piton.cluster.wording import count
from piton.workloads.ascendjob.manifests import group_labels
from piton.workloads.ascendjob.resolved_job import ResolvedJob
from piton.workloads.options import Options


class RoleOutlook(Wire):
    name: str
    pods: int
    devices_per_pod: Amount
    first_rank: int


class Responses(Wire):
    chip_or_node_fault: str
    sub_health: str
    crash: str
    hang: str
    deleted_pod: str
    limit: str


class Outlook(Wire):
    pods: int
    minimum: int
    elastic: bool
    suspended: bool
    queue: str
    """`default` stands for the default of its namespace, unless the files have that Namespace."""
    resource: str
    devices: Amount
    roles: tuple[RoleOutlook, ...]
    network: str | None = None
    responses: Responses


def outlook_of(resolved: ResolvedJob) -> Outlook:
    terms = resolved.terms
    roles, rank = [], 0
    for role in (each for each in terms.roles if each.replicas):
        name, pods = role.name.title(), role.replicas
        roles.append(RoleOutlook(name=name, pods=pods, devices_per_pod=role.units, first_rank=rank))
        rank += pods
    needs_all_pods = resolved.layout and not resolved.is_elastic
    return Outlook(
        pods=terms.replicas,
        minimum=terms.replicas if needs_all_pods else resolved.minimum,
        elastic=resolved.is_elastic,
        suspended=terms.suspended,
        queue=resolved.spec.run_policy.scheduling_policy.queue or names.DEFAULT_QUEUE,
        resource=terms.resource,
        devices=terms.units,
        roles=tuple(roles),
        network=_network(resolved),
        responses=_responses(resolved),
    )


def _network(resolved: ResolvedJob) -> str | None:
    if not (layout := resolved.layout):
        return None
    if layout.has_blocks:
        size, in_racks = layout.block, layout.policy is Policy.RACKS and layout.runs[0] > 1
        blocks = f"{count(layout.pods // size, 'block')} of {count(size, 'node')}"
        racks = f", and each run of {layout.runs[0]} in one rack" if in_racks else ""
        return f"{blocks}, each in one super pod{racks}{' if that fits' if layout.soft else ''}."
    if layout.policy is Policy.LEVELS:
        runs = (f"{size} in one level{n} domain" for n, size in enumerate(layout.runs, start=1))
        return f"Consecutive ranks stay together: {', '.join(runs)}."
    return f"Under one switch if it fits, else as {layout.policy} allows."


def _responses(resolved: ResolvedJob) -> Responses:
    # Read the options from the PodGroup's labels, as the scheduler will.
    options = Options.read(group_labels(resolved), resolved.annotations, resolved.settings)
    scope = _scope(resolved, options)
    if options.evicts:
        how = "at once" if options.forces else "after a graceful stop"
        fault = f"{scope} on good hardware, {how}."
    else:
        fault = _left_alone(options)
    return Responses(
        chip_or_node_fault=fault,
        sub_health=_sub_health(resolved, options),
        crash=_crash(resolved, options, scope),
        hang=_hang(resolved, options),
        deleted_pod=f"{scope}. That counts against no limit.",
        limit=_limit(resolved),
    )


def _scope(resolved: ResolvedJob, options: Options) -> str:
    if not options.replaces_pods or resolved.replicas == 1:
        return "The whole job restarts"
    if options.pods_only or not resolved.leader:
        return "That pod alone restarts"
    return f"That pod alone restarts (for {resolved.leader.name}, the whole job)"


def _left_alone(options: Options) -> str:
    if not options.reschedules:
        turned_on_by = f"label {names.FAULT_SCHEDULING} or the cluster's default"
        return f"It is left there, with a Warning, unless {turned_on_by} moves it."
    if options.outside_platform:
        return f"It is left there, with a Warning, as it has annotation {names.OUTSIDE_PLATFORM}."
    return "The pod is marked for another controller to delete."


def _sub_health(resolved: ResolvedJob, options: Options) -> str:
    strategy = options.strategy
    if strategy.tolerates_sub_health:
        return "It stays, and may be placed on such hardware."
    if not options.evicts:
        stays = strategy.starts_spare and options.reschedules
        return "It stays." if stays else _left_alone(options)
    if strategy.starts_spare:
        return "A spare pod takes over while it trains on. For rank 0, the whole job restarts."
    how = "after a graceful stop" if strategy.checkpoints else "at once"
    when = "if it would fit elsewhere" if resolved.terms.default_strategy else "room or not"
    return f"It leaves {how}, {when}."


def _crash(resolved: ResolvedJob, options: Options, scope: str) -> str:
    def response(policy: str) -> str:
        if policy in ("OnFailure", "Always"):
            return "The kubelet restarts the container in place."
        if options.reschedules and options.retry_times:
            if not options.evicts:
                return _left_alone(options)
            return f"{scope}, at most {count(options.retry_times, 'time')}. Then the job fails."
        if policy == "ExitCode" and options.reschedules and not options.evicts:
            return f"{_left_alone(options)} An exit code under 128 fails the job."
        if policy == "ExitCode":
            return f"{scope} for an exit code of 128 or more. Any other fails the job."
        return "The job fails."

    by_role = {r.name: response(r.restart_policy) for r in resolved.roles if r.replicas}
    if len(kinds := set(by_role.values())) == 1:
        return kinds.pop()
    return " ".join(f"{name}: {text}" for name, text in by_role.items())


def _hang(resolved: ResolvedJob, options: Options) -> str:
    if options.hang.on_hang is OnHang.IGNORE:
        return "It is not watched for that."
    after = f"after {options.hang.hang_seconds or resolved.settings.hang_seconds} s of silence"
    if options.hang.on_hang is OnHang.RESTART and options.evicts and options.retry_times:
        return f"The whole job restarts {after}, while it has a retry left."
    return f"It is left running, with a Warning {after}."


def _limit(resolved: ResolvedJob) -> str:
    terms = resolved.terms
    limits = [count(terms.backoff_limit, "restart") + " in all"] if terms.backoff_limit > 0 else []
    window = f"{terms.window_minutes} minutes" if terms.window_minutes else "all"
    limits += [
        f"{count(role.threshold, 'failure')} of {role.name.title()} in {window}"
        for role in terms.roles
        if role.enforced and role.threshold and role.replicas
    ]
    if not limits:
        return "Faults may restart it any number of times."
    return f"It may have {', and '.join(limits)}."
