"""The super pod policy, for A3 and Atlas 850: each block of ranks stays inside one super pod."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from piton.api import names
from piton.cluster.hardware.families import FAMILIES
from piton.cluster.objects.node import Node
from piton.cluster.objects.selectors import Selector, from_labels, matches
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count
from piton.placement.network.request import Answer, Request, describe_roomiest
from piton.placement.network.runs import Domain, Forest, Host, Picker, arrange, best_fit
from piton.placement.tentative import Place


def super_pod_of(snapshot: Snapshot, node: Node | None) -> int | None:
    number = snapshot.health(node).super_pod if node else None
    return number if number is not None and number >= 0 else None


def domain_of(snapshot: Snapshot, node: Node | None) -> Domain | None:
    # All super pods are in one tree, "". The number is padded so that ties break by its value.
    return None if (number := super_pod_of(snapshot, node)) is None else ("", f"{number:010}")


def eligible_hosts(
    request: Request, locate: Callable[[Snapshot, Node], Domain | None]
) -> list[Host]:
    """The nodes that are in a domain. A lone pod gets only the fullest of them."""
    snapshot = request.snapshot
    hosts = [Host(node.name, at) for node in request.eligible if (at := locate(snapshot, node))]
    if request.layout.pods == 1 and hosts:
        tightest = min(request.free_chips[host.node] for host in hosts)
        hosts = [host for host in hosts if request.free_chips[host.node] == tightest]
    return hosts


def place(request: Request) -> Answer:
    layout = request.layout
    hosts = eligible_hosts(request, domain_of)
    fixed = {rank: _domain_in(seat.annotations) for rank, seat in request.fixed.items()}
    rejoins = layout.soft and fixed
    if rejoins and request.gang.is_laid_out_at_once:
        return _rejoin(request, hosts, fixed) or _why_not(request, hosts, fixed)
    (size,), pick = layout.runs, _picker(request)
    held = {} if request.gang.options.mindie else {r: s.node for r, s in request.held.items()}
    if found := arrange(hosts, (size, layout.pods), pick, request.ranks, fixed, held):
        return {rank: _place(host, rank // size) for rank, host in found.items()}
    if rejoins:
        # Pods that come one by one get whole blocks while they fit, and after that any place.
        real = request._replace(pods=[pod for pod in request.pods if pod.uid])
        return _rejoin(real, hosts, fixed) or _why_not(request, hosts, fixed)
    if layout.soft and len(hosts) >= layout.pods:
        return _in_smaller_groups(request, hosts, pick)
    return _why_not(request, hosts, fixed)


def _place(host: Host, block: int) -> Place:
    marks = {names.SUPER_POD_RANK: str(block), names.SUPER_POD_NUMBER: _number(host.domain)}
    return Place(host.node, marks)


def _number(domain: Domain) -> str:
    return domain[1].lstrip("0") or "0"


def _domain_in(annotations: Mapping[str, str] | None) -> Domain:
    return ("", (annotations or {}).get(names.SUPER_POD_NUMBER, "none").zfill(10))


def _picker(request: Request) -> Picker:
    snapshot, settings = request.snapshot, request.snapshot.settings
    # A reserve as large as the super pod would be no preference at all.
    reserve = settings.reserve_nodes if settings.reserve_nodes < settings.super_pod_size else 0
    if request.gang.options.service:
        peers = _by_super_pod(snapshot, nodes_of_service(request))
        return _near_peers(Counter(set(peers)), 0, idlest=True)
    family = request.pods[0].requirements.family
    if request.gang.options.mindie and not (family and FAMILIES[family].has_fabric_levels):
        idlest = request.gang.group.meta.annotations.get(names.SP_FIT) == "idlest"
        peers = _by_super_pod(
            snapshot, _nodes_of_peers(request, request.pods[0].requirements.peers)
        )
        return _near_peers(peers, reserve, idlest=idlest)
    return best_fit(reserve)


def nodes_of_service(request: Request) -> set[str]:
    service = request.gang.options.service
    return _nodes_of_peers(request, from_labels({names.INFER_SERVICE: service}))


def _nodes_of_peers(request: Request, selector: Selector | None) -> set[str]:
    """The nodes that hold a pod with chips that the selector matches."""
    if not selector:
        return set()
    snapshot, nodes = request.snapshot, set()
    for pod, node in snapshot.occupants(request.gang.key):
        group = snapshot.cache.groups.get(pod.group) if pod.group else None
        group_labels = group.meta.labels if group else {}
        if pod.requirements.chips and matches(selector, group_labels | pod.meta.labels):
            nodes.add(node)
    return nodes


def _by_super_pod(snapshot: Snapshot, nodes: Iterable[str]) -> Counter[Domain]:
    domains = (domain_of(snapshot, snapshot.cache.nodes.named(name)) for name in nodes)
    return Counter(filter(None, domains))


def _near_peers(peers: Counter[Domain], reserve: int, *, idlest: bool) -> Picker:
    """An inference service's instances talk to each other, so each block joins the others."""

    def pick(free: Mapping[Domain, int], size: int, _: int) -> Iterator[Domain]:
        left, near = dict(free), peers.copy()

        def best_first(domain: Domain) -> tuple[bool, int, int, Domain]:
            nodes = left[domain]
            return nodes - reserve < size, -near[domain], -nodes if idlest else nodes, domain

        while roomy := [domain for domain, nodes in left.items() if nodes >= size]:
            domain = min(roomy, key=best_first)
            left[domain] -= size
            near[domain] += size
            yield domain

    return pick


def _in_smaller_groups(request: Request, hosts: Sequence[Host], pick: Picker) -> Answer:
    """Under soft affinity, take whole blocks while they fit, and then the largest leftovers."""
    (size,), wanted = request.layout.runs, request.layout.pods
    forest = Forest(hosts, (size, wanted), pick)
    whole = forest.take_runs(("",), 0, forest.runs_within(("",), 0)) or []
    groups = [whole[start : start + size] for start in range(0, len(whole), size)]
    for domain in sorted(forest.free, key=lambda each: (-len(forest.free[each]), each)):
        groups.append([Host(node, domain) for node in forest.free[domain]])
    places = (_place(host, block) for block, group in enumerate(groups) for host in group)
    return dict(zip(request.ranks, places, strict=False))


def _rejoin(
    request: Request, hosts: Sequence[Host], fixed: Mapping[int, Domain]
) -> dict[int, Place] | None:
    """Put pods back in their groups. Soft affinity gives those any size, so read the old seats."""
    status, blocks = request.gang.status, {}
    for seat in (*status.previous, *status.seats):
        if seat.annotations and names.SUPER_POD_RANK in seat.annotations:
            blocks[seat.rank] = int(seat.annotations[names.SUPER_POD_RANK])
    domains = {blocks.get(rank): domain for rank, domain in fixed.items()}
    unused = max(blocks.values(), default=0) + 1
    groups: dict[int, list[int]] = {}
    for rank in request.ranks:
        groups.setdefault(blocks.get(rank, unused), []).append(rank)
    forest = Forest(hosts, (1,), best_fit())
    places: dict[int, Place] = {}
    for block, ranks in sorted(groups.items(), key=lambda group: group[0] not in domains):
        tightest = sorted(forest.free, key=lambda each: (len(forest.free[each]), each))
        allowed = [domains[block]] if block in domains else tightest
        choices = [(each, block) for each in allowed]
        if len(request.ranks) == 1 and ranks[0] not in fixed:
            # One pod alone may go anywhere, as a group of its own.
            choices += [(each, unused) for each in tightest]
        tries = ((forest.take_nodes(domain, len(ranks)), number) for domain, number in choices)
        taken, number = next((each for each in tries if each[0]), (None, block))
        if not taken:
            return None
        places |= {rank: _place(host, number) for rank, host in zip(ranks, taken, strict=True)}
    return places


def _why_not(request: Request, hosts: Sequence[Host], fixed: Mapping[int, Domain]) -> str:
    (size,), layout = request.layout.runs, request.layout
    free = Counter(host.domain for host in hosts)
    for rank in request.ranks:
        block = [each for each in request.ranks if each // size == rank // size]
        domain = next((at for other, at in fixed.items() if other // size == rank // size), None)
        if domain and free[domain] < len(block):
            needed = count(len(block), "node")
            where = f"super pod {_number(domain)}, which has {free[domain]} free"
            return f"Block {rank // size} needs {needed} in {where}."
    blocks = count(len({rank // size for rank in request.ranks}), "block")
    wanted = count(layout.pods, "node") if layout.soft else f"{blocks} of {count(size, 'node')}"
    if not request.eligible:
        return f"Needs {wanted}; none is free."
    if not free:
        return f"Needs {wanted}; no free node reports a SuperPodID."
    by_number = {_number(domain): free[domain] for domain in sorted(free)}
    return f"Needs {wanted}; super pod {describe_roomiest(by_number)}."
