"""A node's health while ClusterD relays it."""

from dataclasses import replace

from piton.cluster.health.assessment import ISOLATED, ChipFaults, Fault, Health


def filtered(own: Health, relayed: Health, *, behind: bool) -> Health:
    """The node's own reports together with ClusterD's version of them.

    A new pod avoids what either mistrusts. A running pod is judged by ClusterD, which hides faults
    that a job is recovering from and adds public ones. But where ClusterD is `behind` the node it
    may be repeating a fault that has healed, so there the two must agree.
    """

    def confirmed(theirs: ChipFaults, ours: ChipFaults) -> dict[int, Fault]:
        trusted = not behind and not own.blind
        return {chip: fault for chip, fault in theirs.items() if trusted or chip in ours}

    # ClusterD does not relay this list.
    by_hand = {chip: fault for chip, fault in own.faulty_chips.items() if fault.state == ISOLATED}
    return replace(
        own,
        closed=own.closed or relayed.closed,
        blind=own.blind if own.closed else relayed.blind,
        unfit_chips={**own.unfit_chips, **relayed.unfit_chips},
        slow_chips={**own.slow_chips, **relayed.slow_chips},
        unfiltered=own,
        broken=own.broken and relayed.broken,
        sub_healthy=own.sub_healthy and relayed.sub_healthy,
        faulty_chips=confirmed(relayed.faulty_chips, own.faulty_chips) | by_hand,
        sub_healthy_chips=confirmed(relayed.sub_healthy_chips, own.sub_healthy_chips),
        sub_healthy_ports={
            chip: fault
            for chip, fault in own.sub_healthy_ports.items()
            if chip in relayed.sub_healthy_ports
        },
    )
