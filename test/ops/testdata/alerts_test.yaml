rule_files: [../../../examples/prometheus/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'muster_broker_nodes{instance="bad",state="online"}', values: 75x20}
      - {series: 'muster_broker_nodes{instance="bad",state="down"}', values: 25x20}
      - {series: 'muster_broker_nodes{instance="good",state="online"}', values: 95x20}
      - {series: 'muster_broker_nodes{instance="good",state="down"}', values: 5x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: MusterManyNodesDown
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: 25% of the nodes are down. mco ping names them.}
  - interval: 1m
    input_series:
      - {series: 'muster_broker_store_write_duration_seconds_bucket{instance="slow",bucket="jobs",le="1"}', values: 0+1x20}
      - {series: 'muster_broker_store_write_duration_seconds_bucket{instance="slow",bucket="jobs",le="5"}', values: 0+10x20}
      - {series: 'muster_broker_store_write_duration_seconds_bucket{instance="slow",bucket="jobs",le="+Inf"}', values: 0+10x20}
      - {series: 'muster_broker_store_write_duration_seconds_bucket{instance="fast",bucket="jobs",le="1"}', values: 0+10x20}
      - {series: 'muster_broker_store_write_duration_seconds_bucket{instance="fast",bucket="jobs",le="+Inf"}', values: 0+10x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: MusterStoreSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: slow}
            exp_annotations:
              summary: "slow takes over a second to store a write. Check the brokers' disks and the network between them."
