"""Who is paired with whom in each round, and what the results say of each node.

A node is blamed only if it failed twice, and its partner passed with another node in the same
check. So neither a bad template nor a broken network can take a node out.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby
from statistics import median

from piton.api.node_check import MOST_ROUNDS, Check, Pair, Verdict

_FEWEST_PAIRS_TO_TIME, _FEWEST_PAIRS_TO_SPOIL = 4, 3
_FAILURES_TO_BLAME = 2


def verdict_on(check: Check, node: str) -> Verdict:
    if _has_passed(check, node):
        return Verdict.PASSED
    partners = partners_of(check, node, Verdict.FAILED)
    # If its first partner is bad too, that explains one failure, and two more are needed.
    witnesses = partners[:1] if len(partners) == _FAILURES_TO_BLAME else partners
    is_blamed = len(partners) >= _FAILURES_TO_BLAME and any(
        _has_passed(check, n) for n in witnesses
    )
    return Verdict.FAILED if is_blamed and not check.spoiled else Verdict.INCONCLUSIVE


def needs_a_try(check: Check, node: str) -> bool:
    return verdict_on(check, node) is Verdict.INCONCLUSIVE and not _gave_no_result(check, node)


def with_results(check: Check, results: Sequence[Pair]) -> Check:
    """The check once the pairs of its current round have these results."""
    pairs = (*(pair for pair in check.pairs if pair.verdict), *results)
    times = [pair.seconds for pair in pairs if pair.seconds and not pair.is_far]
    usual = median(times) if len(times) >= _FEWEST_PAIRS_TO_TIME else None
    judged = [_timed(pair, usual) if pair in results else pair for pair in pairs]
    failed = sum(pair.verdict is Verdict.FAILED for pair in judged)
    if check.round == 1 and len(pairs) >= _FEWEST_PAIRS_TO_SPOIL and 2 * failed > len(pairs):
        why = f"{failed} of {len(pairs)} pairs failed, so the template or the network is at fault"
        check = check.changed(spoiled=why)
    return check.changed(pairs=tuple(judged))


def next_pairs(check: Check, available: Mapping[str, str], spare: Mapping[str, str]) -> list[Pair]:
    """None if the check is over. Both maps give each node's neighbourhood, the best spare first."""
    is_open = any(needs_a_try(check, node) for node in check.nodes)
    if check.spoiled or check.round >= MOST_ROUNDS or not is_open:
        return []
    waiting = [node for node in sorted(available) if needs_a_try(check, node)]
    found = [] if check.pairs else _neighbours(waiting, available)
    paired = {node for pair in found for node in pair}
    good = [node for node in sorted(available) if _has_passed(check, node)]
    places = {**spare, **available}
    # Those with the fewest failures choose first, as their passes are what convicts the others.
    for node in sorted(waiting, key=lambda n: (len(_failures(check, n)), n not in check.nodes)):
        if node in paired:
            continue
        met = {node, *paired, *(each for pair in check.pairs_of(node) for each in pair.nodes)}
        trusted = (each for each in (*good, *spare) if each not in met)
        others = (each for each in waiting if each not in met)
        nearest = min(trusted, key=lambda each: places[each] != places[node], default=None)
        if partner := nearest or min(others, key=lambda n: len(_failures(check, n)), default=None):
            found.append((node, partner))
            paired.update((node, partner))
    return [
        Pair(round=check.round + 1, nodes=(one, other), is_far=places[one] != places[other])
        for one, other in found
    ]


def describe(check: Check, node: str) -> str:
    failures = [_describe_failure(check, pair, node) for pair in _failures(check, node)]
    failed = f"Failed with {' and with '.join(failures)}." if failures else ""
    match check.verdicts[node]:
        case Verdict.PASSED:
            return f"Passed with {', '.join(partners_of(check, node, Verdict.PASSED))}."
        case Verdict.FAILED:
            return f"{failed} It takes no pods. Repair it, then run piton release {node}."
    unrun = (p.detail for p in check.pairs_of(node) if p.verdict is Verdict.INCONCLUSIVE)
    lack = "no partner that passed could be found" if failures else "it, or a partner, was not free"
    return f"{failed} It stays in use, as {check.spoiled or next(unrun, lack)}.".lstrip()


def partners_of(check: Check, node: str, verdict: Verdict | None = None) -> list[str]:
    pairs = (pair for pair in check.pairs_of(node) if verdict in (None, pair.verdict))
    return [each for pair in pairs for each in pair.nodes if each != node]


def _describe_failure(check: Check, pair: Pair, node: str) -> str:
    (partner,) = (each for each in pair.nodes if each != node)
    return f"{partner} ({pair.detail}{'; it passed with another' * _has_passed(check, partner)})"


def _timed(pair: Pair, usual: float | None) -> Pair:
    if pair.is_far or not (usual and pair.seconds and pair.seconds > 2 * usual):
        return pair
    detail = f"{pair.seconds:g} s against a median of {usual:g} s"
    return pair.changed(verdict=Verdict.FAILED, detail=detail)


def _neighbours(nodes: Sequence[str], places: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each neighbourhood's odd node is paired with another's."""
    ordered, odd = list[str](), []
    for _, together in groupby(sorted(nodes, key=places.__getitem__), places.__getitem__):
        ordered += together
        odd += [ordered.pop()] if len(ordered) % 2 else []
    ordered += odd
    return list(zip(ordered[::2], ordered[1::2], strict=False))


def _has_passed(check: Check, node: str) -> bool:
    return any(pair.verdict is Verdict.PASSED for pair in check.pairs_of(node))


def _gave_no_result(check: Check, node: str) -> bool:
    return any(pair.verdict is Verdict.INCONCLUSIVE for pair in check.pairs_of(node))


def _failures(check: Check, node: str) -> list[Pair]:
    return [pair for pair in check.pairs_of(node) if pair.verdict is Verdict.FAILED]
