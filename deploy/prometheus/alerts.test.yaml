# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]

tests:
  - name: a healthy fleet, a reboot and a driver upgrade raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="gpucensus", instance="a"}', values: 1x10 0 0 1x50}
      - {series: 'gpucensus_database_up{job="gpucensus", instance="a"}', values: 1x20 0 1x40}
      - {series: 'gpucensus_finding{job="gpucensus", instance="a", rule="node_offline", severity="warning", node="g1"}', values: _x5 1x20 stale}
      - {series: 'gpucensus_finding{job="gpucensus", instance="a", rule="no_driver", severity="error", node="g1"}', values: 1x8 stale}
      - {series: 'gpucensus_findings_unlisted{job="gpucensus", instance="a", rule="odd_driver", severity="warning"}', values: 4000x60}
      - {series: 'gpucensus_notifications_waiting{job="gpucensus", instance="a"}', values: 0x10 1x3 0x45}
      - {series: 'gpucensus_reports_rejected_total{job="gpucensus", instance="a"}', values: 0x10 1x50}
      - {series: 'gpucensus_commit_duration_seconds_bucket{job="gpucensus", instance="a", le="1.6384"}', values: 0+10x60}
      - {series: 'gpucensus_commit_duration_seconds_bucket{job="gpucensus", instance="a", le="+Inf"}', values: 0+10x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: two collectors raise each fault of the fleet once, and name its node
    interval: 1m
    input_series:
      - {series: 'gpucensus_finding{job="gpucensus", instance="a", rule="gpu_lost", severity="error", node="g1", pci="0000:3b:00.0", serial="S1"}', values: 1x40}
      - {series: 'gpucensus_finding{job="gpucensus", instance="b", rule="gpu_lost", severity="error", node="g1", pci="0000:3b:00.0", serial="S1"}', values: 1x40}
      - {series: 'gpucensus_finding{job="gpucensus", instance="a", rule="no_driver", severity="error", node="g2"}', values: 1x40}
      - {series: 'gpucensus_finding{job="gpucensus", instance="b", rule="no_driver", severity="error", node="g2"}', values: 1x40}
      - {series: 'gpucensus_finding{job="gpucensus", instance="a", rule="node_offline", severity="warning", node="g3"}', values: 1x40}
      - {series: 'gpucensus_finding{job="gpucensus", instance="b", rule="node_offline", severity="warning", node="g3"}', values: 1x40}
      - {series: 'gpucensus_findings_unlisted{job="gpucensus", instance="a", rule="node_offline", severity="warning"}', values: 1x40}
      - {series: 'gpucensus_findings_unlisted{job="gpucensus", instance="b", rule="node_offline", severity="warning"}', values: 1x40}
      - {series: 'gpucensus_notifications_waiting{job="gpucensus", instance="a"}', values: 1x40}
      - {series: 'gpucensus_notifications_waiting{job="gpucensus", instance="b"}', values: 1x40}
    alert_rule_test:
      - alertname: GpucensusGpusGone
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: gpucensus, rule: gpu_lost, node: g1, pci: "0000:3b:00.0", serial: S1, severity: critical}
            exp_annotations: {summary: "g1: gpu_lost on the GPU at 0000:3b:00.0", description: "See: gpucensus show g1"}
      - alertname: GpucensusAuditErrors
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: gpucensus, rule: no_driver, node: g2, severity: warning}
            exp_annotations: {summary: "g2: no_driver", description: "See: gpucensus show g2"}
      - alertname: GpucensusNodesOffline
        eval_time: 31m
        exp_alerts:
          - exp_labels: {job: gpucensus, node: g3, severity: warning}
            exp_annotations: {summary: "g3 has stopped reporting", description: "See: gpucensus show g3"}
      - alertname: GpucensusManyFindings
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: gpucensus, rule: node_offline, severity: critical}
            exp_annotations: {summary: "Findings of node_offline, too many to name: 1", description: "See: gpucensus audit"}
      - alertname: GpucensusNotificationsWaiting
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: gpucensus, severity: warning}
            exp_annotations: {summary: "The receiver does not take notifications", description: "They are kept. The collector's log names the cause."}

  - name: each sick collector is named
    interval: 1m
    input_series:
      - {series: 'up{job="gpucensus", instance="a"}', values: 0x30}
      - {series: 'up{job="gpucensus", instance="b"}', values: 1x30}
      - {series: 'gpucensus_database_up{job="gpucensus", instance="b"}', values: 0x30}
      - {series: 'gpucensus_reports_rejected_total{job="gpucensus", instance="b"}', values: 0+1x30}
      - {series: 'gpucensus_commit_duration_seconds_bucket{job="gpucensus", instance="b", le="1.6384"}', values: 0+5x30}
      - {series: 'gpucensus_commit_duration_seconds_bucket{job="gpucensus", instance="b", le="6.5536"}', values: 0+10x30}
      - {series: 'gpucensus_commit_duration_seconds_bucket{job="gpucensus", instance="b", le="+Inf"}', values: 0+10x30}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="GpucensusCollectorDown", instance="a"}', value: 1}
          - {labels: '{alertname="GpucensusDatabaseDown", instance="b"}', value: 1}
          - {labels: '{alertname="GpucensusReportsRejected", instance="b"}', value: 1}
          - {labels: '{alertname="GpucensusSlowCommits", instance="b"}', value: 1}

  - name: a job with no target is a collector that is down
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="GpucensusCollectorDown"}', value: 1}]
