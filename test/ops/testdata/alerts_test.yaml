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
