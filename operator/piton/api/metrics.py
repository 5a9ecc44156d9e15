"""The metrics that the operator serves. No label holds a job, a pod or a node, so they stay few."""

from typing import NamedTuple


class Described(NamedTuple):
    kind: str
    labels: str
    meaning: str


METRICS = {
    "piton_chips": Described(
        "gauge",
        "resource state",
        "Chips by state: quarantined, faulty, sub_healthy, used, unavailable, held or free,"
        " whichever is true first.",
    ),
    "piton_queue_share_chips": Described("gauge", "queue resource", "A queue's share."),
    "piton_queue_used_chips": Described("gauge", "queue resource", "What a queue holds."),
    "piton_gangs": Described("gauge", "queue phase", "Gangs that have not ended."),
    "piton_queue_longest_wait_seconds": Described(
        "gauge", "queue", "Of the gangs that wait for room now."
    ),
    "piton_wait_seconds": Described(
        "histogram", "", "For each start, how long the gang waited for room."
    ),
    "piton_recovery_seconds": Described(
        "histogram",
        "phase",
        "Each phase of a recovery: stop the old pods, bind new ones, start them.",
    ),
    "piton_incidents_total": Described("counter", "cause", "Incidents."),
    "piton_chip_seconds_lost_total": Described(
        "counter", "cause", "Chip time lost to incidents. It counts once the job runs again."
    ),
    "piton_health_data_age_seconds": Described(
        "gauge", "", "Of the oldest device report of a Ready node."
    ),
    "piton_nodes_without_health_data": Described(
        "gauge", "", "Nodes that take no pods, for missing, stale or unreadable data."
    ),
    "piton_round_seconds": Described(
        "histogram", "component", "One round of a loop's decisions: RM (gangs), jobs or cluster."
    ),
    "piton_api_calls_total": Described("counter", "method resource", "API calls, watches aside."),
    "piton_api_errors_total": Described(
        "counter", "code", "Failed API calls, watches aside. Code 0 is no answer."
    ),
    "piton_leader": Described("gauge", "", "1 on the replica that decides."),
    "piton_view_current": Described(
        "gauge", "", "0 on a replica while a watch is silent or behind."
    ),
}
