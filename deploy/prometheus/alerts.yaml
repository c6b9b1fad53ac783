# Each collector of an inventory reports the whole fleet, so fleet figures take the maximum over instances, never the sum.
groups:
  - name: gpucensus-fleet
    rules:
      - alert: GpucensusGpusGone
        expr: max by (job, rule, node, pci, serial) (gpucensus_finding{severity="error", pci!=""})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }}: {{ $labels.rule }} on the GPU at {{ $labels.pci }}"
          description: "See: gpucensus show {{ $labels.node }}"

      - alert: GpucensusAuditErrors
        expr: max by (job, rule, node, serial) (gpucensus_finding{severity="error", pci=""})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }}: {{ $labels.rule }}"
          description: "See: gpucensus show {{ $labels.node }}"

      - alert: GpucensusNodesOffline
        expr: max by (job, node) (gpucensus_finding{rule="node_offline"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has stopped reporting"
          description: "See: gpucensus show {{ $labels.node }}"

      - alert: GpucensusManyFindings
        expr: max by (job, rule) (gpucensus_findings_unlisted{severity="error"} or gpucensus_findings_unlisted{rule="node_offline"})
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Findings of {{ $labels.rule }}, too many to name: {{ $value }}"
          description: "See: gpucensus audit"

  - name: gpucensus-collector
    rules:
      - alert: GpucensusCollectorDown
        expr: up{job="gpucensus"} == 0 or absent(up{job="gpucensus"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot read the collector
          description: Check that it runs, and that the scrape's token and CA are still good.

      - alert: GpucensusDatabaseDown
        expr: gpucensus_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The collector cannot use its database
          description: Its answers are stale and it records nothing. Check the database and its disk.

      - alert: GpucensusReportsRejected
        expr: increase(gpucensus_reports_rejected_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The collector keeps rejecting reports
          description: Its log names the nodes and the cause.

      - alert: GpucensusNotificationsWaiting
        expr: max by (job) (gpucensus_notifications_waiting) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The receiver does not take notifications
          description: They are kept. The collector's log names the cause.

      - alert: GpucensusSlowCommits
        expr: histogram_quantile(0.9, rate(gpucensus_commit_duration_seconds_bucket[10m])) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One commit in ten takes over 2 s
          description: Check the database's load and its disk.
