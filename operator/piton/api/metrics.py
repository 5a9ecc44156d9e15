"""The operator's metrics. Only a job in trouble is named in a label, so the series stay few."""

from typing import NamedTuple


class MetricRow(NamedTuple):
    kind: str
    labels: str
    meaning: str


METRICS = {
    "piton_chips": MetricRow(
        "gauge",
        "resource state",
        "Chips by state: quarantined, faulty, sub_healthy, used, unavailable, held or free,"
        " whichever is true first.",
    ),
    "piton_queue_share_chips": MetricRow("gauge", "queue resource", "Chips in a queue's share."),
    "piton_queue_used_chips": MetricRow("gauge", "queue resource", "Chips that a queue holds."),
    "piton_gangs": MetricRow("gauge", "queue phase", "Gangs that have not ended."),
    "piton_queue_longest_wait_seconds": MetricRow(
        "gauge", "queue", "The longest wait among the gangs that wait for room now."
    ),
    "piton_job_failed": MetricRow(
        "gauge", "namespace job_name queue reason", "1 for a job that failed in the last hour."
    ),
    "piton_job_blocked": MetricRow(
        "gauge",
        "namespace job_name queue reason",
        "1 for a job that cannot start, and does not simply wait for room.",
    ),
    "piton_job_hung": MetricRow(
        "gauge", "namespace job_name queue reason", "1 for a job that hangs, and is left running."
    ),
    "piton_job_recent_restarts": MetricRow(
        "gauge",
        "namespace job_name queue reason",
        "A live job's faults in the last hour, if any. The reason is the latest one's cause.",
    ),
    "piton_wait_seconds": MetricRow("histogram", "", "How long each started gang waited for room."),
    "piton_recovery_seconds": MetricRow(
        "histogram", "phase", "Time by recovery phase: stop old pods, bind new ones, start them."
    ),
    "piton_incidents_total": MetricRow(
        "counter", "cause", "Interruptions of jobs. A crash is added once its blame is settled."
    ),
    "piton_chip_seconds_lost_total": MetricRow(
        "counter", "cause", "Chip time lost to incidents, added when the job runs again."
    ),
    "piton_usage_chip_seconds_total": MetricRow(
        "counter", "namespace queue resource", "Chip time that bound pods have held."
    ),
    "piton_usage_lost_chip_seconds_total": MetricRow(
        "counter", "namespace queue resource", "Chip time lost to incidents and stalls."
    ),
    "piton_health_data_age_seconds": MetricRow(
        "gauge", "", "The age of the oldest device report of a Ready node."
    ),
    "piton_nodes_without_health_data": MetricRow(
        "gauge", "", "Nodes that take no pods because their data is missing, stale or unreadable."
    ),
    "piton_round_seconds": MetricRow(
        "histogram",
        "component",
        "The time of one cycle of a controller: RM (gangs), jobs or cluster.",
    ),
    "piton_api_calls_total": MetricRow("counter", "method resource", "API calls, except watches."),
    "piton_api_errors_total": MetricRow(
        "counter", "code", "Failed API calls, except watches. Code 0 means no answer."
    ),
    "piton_leader": MetricRow("gauge", "", "1 on the replica that holds the Lease."),
    "piton_view_current": MetricRow("gauge", "", "0 while a watch is silent or behind, else 1."),
}
