groups:
  - name: piton
    rules:
      - alert: PitonHasNoLeader
        expr: absent(piton_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of Piton leads, so no job starts or recovers.
      - alert: PitonIsBlind
        expr: piton_view_current == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A replica's watches are silent, so it can do nothing. Look at the API server.
      - alert: PitonApiErrors
        # Conflicts and missing objects are routine.
        expr: sum(rate(piton_api_errors_total{code!~"404|409"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server keeps refusing Piton's calls. Its log says which.
      - alert: PitonNodesWithoutHealthData
        expr: piton_nodes_without_health_data > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Nodes take no pods, as their device plugin's report is missing, stale or unreadable.
      - alert: PitonChipsAreOut
        expr: sum(piton_chips{state=~"faulty|quarantined"}) / sum(piton_chips) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the chips are faulty or in quarantine.
      - alert: PitonJobsWaitLong
        expr: piton_queue_longest_wait_seconds > 6 * 3600
        labels: {severity: info}
        annotations:
          summary: A job in Queue {{ $labels.queue }} has waited over 6 hours for room.
  # These are for a job's own team. Each looks back 2 minutes, so that it outlasts a failover.
  - name: piton-jobs
    rules:
      - alert: PitonJobFailed
        expr: max by (namespace, job_name, queue, reason) (max_over_time(piton_job_failed[2m]))
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.namespace }}/{{ $labels.job_name }} has failed: {{ $labels.reason }}."
          description: Run piton timeline {{ $labels.namespace }}/{{ $labels.job_name }}
      - alert: PitonJobKeepsRestarting
        expr: max by (namespace, job_name, queue) (max_over_time(piton_job_recent_restarts[2m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.namespace }}/{{ $labels.job_name }} has had {{ $value }} faults in an hour.
          description: Run piton timeline {{ $labels.namespace }}/{{ $labels.job_name }}
      - alert: PitonJobHangs
        expr: max by (namespace, job_name, queue) (max_over_time(piton_job_hung[2m]))
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.namespace }}/{{ $labels.job_name }} hangs, and keeps its chips.
          description: Run piton timeline {{ $labels.namespace }}/{{ $labels.job_name }}
      - alert: PitonJobCannotStart
        expr: max by (namespace, job_name, queue, reason) (max_over_time(piton_job_blocked[2m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.namespace }}/{{ $labels.job_name }} cannot start: {{ $labels.reason }}."
          description: Run piton explain {{ $labels.namespace }}/{{ $labels.job_name }}
