# Each collector of an inventory reports the whole fleet, so fleet figures take the maximum over instances, never the sum.
groups:
  - name: gpucensus-fleet
    rules:
      - alert: GpucensusGpusGone
        expr: max by (job, state) (sum by (job, instance, state) (gpucensus_gpus{state=~"faulty|lost|missing"})) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "GPUs that are {{ $labels.state }}: {{ $value }}"
          description: "See: gpucensus gpus 'state = {{ $labels.state }}'"

      - alert: GpucensusAuditErrors
        expr: max by (job, rule) (gpucensus_finding_nodes{severity="error", rule!~"gpu_lost|gpu_missing"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Nodes that fail the audit's rule {{ $labels.rule }}: {{ $value }}"
          description: "See: gpucensus audit"

      - alert: GpucensusNodesOffline
        expr: max by (job) (gpucensus_nodes{status="offline"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Nodes that have stopped reporting: {{ $value }}"
          description: "See: gpucensus nodes 'node_status = offline'"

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

      - alert: GpucensusSlowCommits
        expr: histogram_quantile(0.9, rate(gpucensus_commit_duration_seconds_bucket[10m])) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One commit in ten takes over 2 s
          description: Check the database's load and its disk.
