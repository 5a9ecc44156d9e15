"""A3 super pods: each block of ranks stays inside one."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from piton.api import names
from piton.cluster.objects.node import Node
from piton.cluster.objects.selectors import Selector, from_labels, matches
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count
from piton.placement.greedy import Place
from piton.placement.network.request import Answer, Request
from piton.placement.network.runs import Domain, Forest, Picker, Spot, arrange, thrifty

_SUPER_PODS_TOLD = 3


def super_pod_of(snapshot: Snapshot, node: Node | None) -> int | None:
    number = snapshot.health(node).super_pod if node else None
    return number if number is not None and number >= 0 else None


def domain_of(snapshot: Snapshot, node: Node | None) -> Domain | None:
    # Padded, so that ties go by number.
    return None if (number := super_pod_of(snapshot, node)) is None else ("", f"{number:010}")


def place(request: Request) -> Answer:
    snapshot, layout = request.snapshot, request.layout
    spots = [Spot(node.name, at) for node in request.eligible if (at := domain_of(snapshot, node))]
    if layout.pods == 1 and spots:
        tightest = min(request.free_chips[spot.node] for spot in spots)
        spots = [spot for spot in spots if request.free_chips[spot.node] == tightest]
    anchors = {rank: _domain_in(seat.annotations) for rank, seat in request.fixed.items()}
    rejoins = layout.soft and anchors
    if rejoins and request.gang.is_laid_out_at_once:
        return _rejoin(request, spots, anchors) or _why_not(request, spots, anchors)
    (size,), pick = layout.runs, _picker(request)
    held = {} if request.gang.options.mindie else {r: s.node for r, s in request.held.items()}
    if found := arrange(spots, (size, layout.pods), pick, request.ranks, anchors, held):
        return {rank: _place(spot, rank // size) for rank, spot in found.items()}
    if rejoins:
        # Pods that come one by one get whole blocks while they fit, and after that any place.
        real = request._replace(pods=[pod for pod in request.pods if pod.uid])
        return _rejoin(real, spots, anchors) or _why_not(request, spots, anchors)
    if layout.soft and len(spots) >= layout.pods:
        return _in_smaller_groups(request, spots, pick)
    return _why_not(request, spots, anchors)


def _place(spot: Spot, block: int) -> Place:
    marks = {names.SUPER_POD_RANK: str(block), names.SUPER_POD_NUMBER: _number(spot.domain)}
    return Place(spot.node, marks)


def _number(domain: Domain) -> str:
    return domain[1].lstrip("0") or "0"


def _domain_in(annotations: Mapping[str, str] | None) -> Domain:
    return ("", (annotations or {}).get(names.SUPER_POD_NUMBER, "none").zfill(10))


def _picker(request: Request) -> Picker:
    settings, labels = request.snapshot.settings, request.gang.group.meta.labels
    # A reserve as large as the super pod would be no preference at all.
    reserve = settings.reserve_nodes if settings.reserve_nodes < settings.super_pod_size else 0
    if service := labels.get(names.INFER_SERVICE):
        kin = _nodes_of_kin(request, from_labels({names.INFER_SERVICE: service}))
        return _sociable(Counter(set(kin)), 0, idlest=True)
    if request.gang.options.mindie:
        idlest = request.gang.group.meta.annotations.get(names.SP_FIT) == "idlest"
        return _sociable(
            _nodes_of_kin(request, request.pods[0].requirements.kin), reserve, idlest=idlest
        )
    return thrifty(reserve)


def _nodes_of_kin(request: Request, kin: Selector | None) -> Counter[Domain]:
    snapshot, nodes = request.snapshot, set()
    for pod, node in snapshot.occupants(request.gang.key) if kin else ():
        group = snapshot.cache.groups.get(pod.group) if pod.group else None
        if pod.requirements.chips and matches(
            kin or (), (group.meta.labels if group else {}) | pod.meta.labels
        ):
            nodes.add(node)
    return Counter(
        filter(None, (domain_of(snapshot, snapshot.cache.nodes.named(n)) for n in nodes))
    )


def _sociable(kin: Counter[Domain], reserve: int, *, idlest: bool) -> Picker:
    """An inference service's instances talk to each other, so each block joins its kin."""

    def pick(free: Mapping[Domain, int], size: int, _: int) -> Iterator[Domain]:
        left, near = dict(free), kin.copy()

        def preference(domain: Domain) -> tuple[bool, int, int, Domain]:
            capacity = left[domain]
            return (
                capacity - reserve < size,
                -near[domain],
                -capacity if idlest else capacity,
                domain,
            )

        while roomy := [domain for domain, nodes in left.items() if nodes >= size]:
            domain = min(roomy, key=preference)
            left[domain] -= size
            near[domain] += size
            yield domain

    return pick


def _in_smaller_groups(request: Request, spots: Sequence[Spot], pick: Picker) -> Answer:
    """Soft affinity: whole blocks while they fit, then the largest leftovers."""
    (size,), wanted = request.layout.runs, request.layout.pods
    forest = Forest(spots, (size, wanted), pick)
    whole = forest.take_runs(("",), 0, forest.runs_within(("",), 0)) or []
    groups = [whole[start : start + size] for start in range(0, len(whole), size)]
    for domain in sorted(forest.free, key=lambda each: (-len(forest.free[each]), each)):
        groups.append([Spot(node, domain) for node in forest.free[domain]])
    places = (_place(spot, block) for block, group in enumerate(groups) for spot in group)
    return dict(zip(request.ranks, places, strict=False))


def _rejoin(
    request: Request, spots: Sequence[Spot], anchors: Mapping[int, Domain]
) -> dict[int, Place] | None:
    """Under soft affinity the groups are whatever they came to be, so the seats must say."""
    status = request.gang.status
    known = ((s.rank, s.annotations or {}) for s in (*status.previous, *status.seats))
    blocks = {
        rank: int(marks[names.SUPER_POD_RANK])
        for rank, marks in known
        if names.SUPER_POD_RANK in marks
    }
    homes = {blocks.get(rank): domain for rank, domain in anchors.items()}
    unused = max(blocks.values(), default=0) + 1
    groups: dict[int, list[int]] = {}
    for rank in request.ranks:
        groups.setdefault(blocks.get(rank, unused), []).append(rank)
    forest = Forest(spots, (1,), thrifty())
    places: dict[int, Place] = {}
    for block, ranks in sorted(groups.items(), key=lambda group: group[0] not in homes):
        tightest = sorted(forest.free, key=lambda each: (len(forest.free[each]), each))
        choices = (
            [(homes[block], block)] if block in homes else [(each, block) for each in tightest]
        )
        if len(request.ranks) == 1 and ranks[0] not in anchors:
            # One pod alone may go anywhere, as a group of its own.
            choices += [(each, unused) for each in tightest]
        tries = ((forest.take_nodes(domain, len(ranks)), number) for domain, number in choices)
        taken, number = next((each for each in tries if each[0]), (None, block))
        if not taken:
            return None
        places |= {rank: _place(spot, number) for rank, spot in zip(ranks, taken, strict=True)}
    return places


def _why_not(request: Request, spots: Sequence[Spot], anchors: Mapping[int, Domain]) -> str:
    (size,), layout = request.layout.runs, request.layout
    free = Counter(spot.domain for spot in spots)
    for rank in request.ranks:
        block = [each for each in request.ranks if each // size == rank // size]
        home = next((at for other, at in anchors.items() if other // size == rank // size), None)
        if home and free[home] < len(block):
            needed = count(len(block), "node")
            where = f"super pod {_number(home)}, which has {free[home]} free"
            return f"Block {rank // size} needs {needed} in {where}."
    blocks = count(len({rank // size for rank in request.ranks}), "block")
    wanted = count(layout.pods, "node") if layout.soft else f"{blocks} of {count(size, 'node')}"
    roomiest = sorted(free.items(), key=lambda each: (-each[1], each[0]))[:_SUPER_PODS_TOLD]
    if not request.eligible:
        return f"Needs {wanted}; none is free."
    if not roomiest:
        return f"Needs {wanted}; no free node reports a SuperPodID."
    (domain, most), *others = roomiest
    rest = "".join(f", the next has {nodes}" for _, nodes in others)
    return f"Needs {wanted}; super pod {_number(domain)} has {most} free{rest}."
