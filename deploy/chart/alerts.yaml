groups:
  - name: purser
    rules:
      - alert: PurserRevocationStalled
        expr: max without (instance, pod) (purser_oldest_wait_seconds{machine="revocation"}) > 300
        labels: {severity: critical}
        annotations:
          summary: A revocation has made no progress for 5 minutes, so a leaked certificate may still work.
          description: Find it with `purser revocation list`, and run `purser revocation explain ID`.
      - alert: PurserBlockStalled
        expr: max without (instance, pod) (purser_oldest_wait_seconds{machine="blocklist"}) > 300
        labels: {severity: critical}
        annotations:
          summary: A block has made no progress for 5 minutes, so a replica may still let its target in.
          description: Find it with `purser block list`, and run `purser block explain ID`.
      - alert: PurserRotationStalled
        expr: max without (instance, pod) (purser_oldest_wait_seconds{machine="rotation"}) > 300
        labels: {severity: critical}
        annotations:
          summary: The rotation of a cluster's own CA has made no progress for 5 minutes, so the old CA may still work.
          description: Find it with `purser rotation list`, and run `purser rotation explain ID`.
      - alert: PurserIncidentOpen
        expr: max without (instance, pod) (purser_streams{machine="incident",state="Open"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: An incident has been open for 5 minutes, so a leaked credential may still work.
          description: Find it with `purser incident list --state Open`, and run `purser incident explain ID`.
      - alert: PurserRevokedTooEarly
        expr: purser_disputed_revocations > 0 or increase(purser_early_reports_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: HyperShift reported a revocation as done while an API server still accepted the old certificates.
          description: Do not trust the request object's status. `purser revocation explain UID` names the replica.
      - alert: PurserDrift
        expr: max without (instance, pod) (purser_drifted_classes{drift="present"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A revoked key is trusted again, and Purser has not removed it.
          description: "`purser class list` names the class. Find what wrote the key back."
      - alert: PurserDriftRemoved
        expr: max without (instance, pod) (purser_drifted_classes{drift="removed"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A revoked key came back within the last day, and Purser has removed it.
          description: "`purser class list` names the class. Purser proves the refusal again by itself. Find what wrote the key back."
      - alert: PurserAccessFailing
        expr: max without (instance, pod) (purser_classes_without_access) > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: Purser has lost its access to a cluster, so it may miss drift, and a revocation may not finish.
          description: "`purser class list` names the cluster, the cause and the fix."
      - alert: PurserCredentialExpiring
        expr: purser_kubeconfig_problems{problem="expiring"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A token or client certificate of Purser's own expires soon.
          description: "`purser class list` or the server log names the file. Replace the file, and Purser reloads it."
      - alert: PurserCredentialExpired
        expr: purser_kubeconfig_problems{problem="expired"} > 0
        labels: {severity: critical}
        annotations:
          summary: A token or client certificate of Purser's own has expired.
          description: "`purser class list` or the server log names the file. Replace the file, and Purser reloads it."
      - alert: PurserKubeconfigUnusable
        expr: purser_kubeconfig_problems{problem="unusable"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A changed kubeconfig is broken or refused. The last good version is in use, and a restart would lose it.
          description: "`purser class list` or the server log names the file and the cause."
      - alert: PurserSignerExpiring
        expr: min without (instance, pod) (purser_signer_life_left_ratio) < 0.15
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A signer's renewal is long overdue.
          description: "`purser class list` shows each signer's expiry, and what keeps it from being renewed."
      - alert: PurserPoolEmpty
        expr: |
          max without (instance, pod, level) (purser_pool_accounts{level="ready"}) == 0
          and max without (instance, pod) (purser_pool_size + purser_pool_waiting_claims) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} has had no ready account for 30 minutes.
          description: Run `purser pool get {{ $labels.pool }}`.
      - alert: PurserLogFailing
        expr: purser_ready == 0 or increase(purser_log_append_failures_total[5m]) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The event log cannot be written, so no revocation can start or continue.
          description: The server log has the cause, such as a full disk.
      - alert: PurserLogForked
        expr: purser_log_witnesses{state="forked"} > 0
        labels: {severity: critical}
        annotations:
          summary: A log witness has cosigned records that the event log lacks. The log was rolled back or rewritten, or its key has leaked.
          description: "`purser audit witnesses` names the witness. Keep a copy of the log, and find the cause before you record a restore."
      - alert: PurserLogWitnessFailing
        expr: sum without (state) (purser_log_witnesses{state=~"failing|unregistered"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A log witness has not cosigned for 5 minutes, so new evidence fails `purser audit verify --witness`.
          description: "`purser audit witnesses` names the witness, the cause and the fix."
      - alert: PurserConfigRefused
        expr: purser_config_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The config could not be reloaded. The old grants are in force, and a restart would fail.
          description: The server log names the line.
      - alert: PurserDiscoveryFailing
        expr: purser_discovery_complete == 0
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: Namespaces cannot be listed or watched, so clusters may be unguarded.
          description: "`purser class list` says why."
      - alert: PurserIntrusion
        expr: purser_classes_with_finding{reason=~"UnknownCA|OrderAltered|ReportForged"} > 0
        labels: {severity: critical}
        annotations:
          summary: Someone has added a CA to a cluster's bundle, changed the agents' order, or forged a report.
          description: "`purser class list` says what was seen. Find who wrote it in the cluster's audit log."
      - alert: PurserAgentFailing
        expr: purser_classes_with_finding{reason=~"Agent.*"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An agent ignores Purser, has gone silent, or reports a problem, so a revocation may not finish.
          description: "`purser doctor` names the agent and the remedy."
      - alert: PurserDrillFailed
        expr: purser_failed_drills > 0
        labels: {severity: warning}
        annotations:
          summary: A throwaway CA did not reach every API server replica, or did not leave it.
          description: "`purser doctor` says which replica. A revocation there would not finish."
      - alert: PurserNotificationsFailing
        expr: max without (instance, pod) (purser_streams{machine="notifier",state="Failing"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A receiver has accepted no notification for 5 minutes, so nobody hears of what ends or stalls.
          description: "`purser history --machine notifier --since 24h` names the receiver and the cause."
      - alert: PurserNotificationDropped
        expr: max without (instance, pod) (delta(purser_notifications{outcome="dropped"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A receiver kept refusing one notification while it accepted others, so Purser gave up on it.
          description: "`purser history --machine notifier --since 2h` says what the notification was about."
      - alert: PurserNoLeader
        expr: max without (instance, pod) (purser_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No Purser replica is the leader, so no revocation makes progress.
          description: The server logs say why no replica gets the lease.
      - alert: PurserDown
        expr: absent(purser_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Purser server is scraped, so none of the other alerts can fire.
          description: Check that the server is running, and that Prometheus reaches its metrics.address.
