# Example rules for Prometheus. They assume scrape jobs whose names start with "muster".
groups:
  - name: muster
    rules:
      - alert: MusterDaemonDown
        expr: up{job=~"muster.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Run mcod doctor there."
      - alert: MusterStoreUnavailable
        expr: muster_broker_store_available == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store jobs, locks or enrolments. Start the brokers that are down, or free its disk."
      - alert: MusterBrokerDiskLow
        expr: muster_broker_disk_free_bytes < 512 * 1024 * 1024
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has little free disk, and will soon refuse files and then jobs."
      - alert: MusterStoreSlow
        expr: histogram_quantile(0.9, sum without (bucket) (rate(muster_broker_store_write_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over a second to store a write. Check the brokers' disks and the network between them."
      - alert: MusterClusterDegraded
        expr: muster_broker_cluster_reachable < muster_broker_cluster_members
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} reaches only {{ $value }} of its cluster's brokers."
      - alert: MusterManyNodesDown
        expr: sum without (state) (muster_broker_nodes{state="down"}) / sum without (state) (muster_broker_nodes) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the nodes are down. mco ping names them."
      - alert: MusterClonedIdentity
        expr: muster_broker_cloned_identities > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Several hosts share an identity. mco doctor names it."
      - alert: MusterBrokerCertificateExpiring
        expr: muster_broker_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires within 30 days."
      - alert: MusterNodeCertificateExpiring
        expr: muster_node_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not renewed its certificate."
      - alert: MusterOpenFilesNearLimit
        expr: process_open_fds{job=~"muster.*"} / process_max_fds > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is running out of open files. Raise LimitNOFILE."
      - alert: MusterReloadFailed
        expr: muster_config_last_reload_successful == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs on an old configuration, and may not survive a restart. Run mcod --check."
      - alert: MusterNodeDisconnected
        expr: muster_node_connected == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} reaches no broker. Run mcod doctor there."
      - alert: MusterFactsBroken
        expr: muster_node_fact_problems > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is matching filters against old facts."
      - alert: MusterUnverifiedRequests
        expr: increase(muster_node_requests_unverified_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} got requests that it could not verify. Read its audit log."
