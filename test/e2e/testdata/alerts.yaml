# For promtool test rules. Each alert is quiet while all is well, and fires once it is not.
rule_files: [../../../deploy/chart/alerts.yaml]
evaluation_interval: 15s
tests:
  - interval: 1m
    name: a receiver that is down for a moment and then for long, and later a dropped notification
    input_series:
      - {series: 'purser_ready{instance="a"}', values: 1x200}
      - {series: 'purser_streams{machine="notifier",state="Failing",instance="a"}', values: 0 1 1 0x10 1x20 0x165}
      - {series: 'purser_notifications{outcome="delivered",instance="a"}', values: 0+1x200}
      - {series: 'purser_notifications{outcome="dropped",instance="a"}', values: 2x60 3x139}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 3m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{alertname="PurserNotificationsFailing"}', value: 1}]
      - {expr: count by (alertname) (ALERTS), eval_time: 70m, exp_samples: [{labels: '{alertname="PurserNotificationDropped"}', value: 1}]}
      - {expr: ALERTS, eval_time: 150m, exp_samples: []}
  - interval: 1m
    name: a log witness that is down for a moment, later down and then unregistered, and at last sees a fork
    input_series:
      - {series: 'purser_ready{instance="a"}', values: 1x40}
      - {series: 'purser_log_witnesses{state="cosigning",instance="a"}', values: 1 0 0 1x6 0x9 1x9 0x10}
      - {series: 'purser_log_witnesses{state="failing",instance="a"}', values: 0 1 1 0x6 1x3 0x26}
      - {series: 'purser_log_witnesses{state="unregistered",instance="a"}', values: 0x13 1x5 0x20}
      - {series: 'purser_log_witnesses{state="forked",instance="a"}', values: 0x29 1x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 3m, exp_samples: []}
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{alertname="PurserLogWitnessFailing",severity="warning"}', value: 1}]
      - {expr: ALERTS, eval_time: 29m, exp_samples: []}
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="PurserLogForked",severity="critical"}', value: 1}]
  - interval: 10m
    name: a server that is gone
    promql_expr_test:
      - {expr: count by (alertname) (ALERTS), eval_time: 10m, exp_samples: [{labels: '{alertname="PurserDown"}', value: 1}]}
  - interval: 15s
    name: access that is lost for a moment, and then for good
    input_series:
      - {series: 'purser_ready{instance="a"}', values: 1x20}
      - {series: 'purser_classes_without_access{to="objects",instance="a"}', values: 0 1 0 0 1x16}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30s, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90s
        exp_samples: [{labels: '{alertname="PurserAccessFailing"}', value: 1}]
  - interval: 1m
    name: an early report that is over between two scrapes, and one that lasts through a restart
    input_series:
      - {series: 'purser_ready{instance="a"}', values: 1x200}
      - {series: 'purser_early_reports_total{instance="a"}', values: 0x10 1x189}
      - {series: 'purser_disputed_revocations{instance="a"}', values: 0x150 1x49}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 9m, exp_samples: []}
      - {expr: count by (alertname) (ALERTS), eval_time: 30m, exp_samples: [{labels: '{alertname="PurserRevokedTooEarly"}', value: 1}]}
      - {expr: ALERTS, eval_time: 100m, exp_samples: []}
      - {expr: count by (alertname) (ALERTS), eval_time: 160m, exp_samples: [{labels: '{alertname="PurserRevokedTooEarly"}', value: 1}]}
  - interval: 1m
    name: an hour that is well, and one that is not
    input_series:
      - {series: 'purser_oldest_wait_seconds{machine="revocation",instance="a"}', values: 20x60 60+60x60}
      - {series: 'purser_oldest_wait_seconds{machine="blocklist",instance="a"}', values: 20x60 60+60x60}
      - {series: 'purser_oldest_wait_seconds{machine="rotation",instance="a"}', values: 20x60 60+60x60}
      - {series: 'purser_streams{machine="incident",state="Open",instance="a"}', values: 0x60 1x60}
      - {series: 'purser_streams{machine="incident",state="Contained",instance="a"}', values: 3x121}
      - {series: 'purser_oldest_wait_seconds{machine="account",instance="a"}', values: 9000x121}
      - {series: 'purser_drifted_classes{drift="present",instance="a"}', values: 0x60 1x60}
      - {series: 'purser_drifted_classes{drift="removed",instance="a"}', values: 0x60 1x60}
      - {series: 'purser_classes_without_access{to="objects",instance="a"}', values: 0x60 2x60}
      - {series: 'purser_classes_without_access{to="objects",instance="b"}', values: 0x60 2x60}
      - {series: 'purser_classes_without_access{to="api_servers",instance="a"}', values: 0x60 1x60}
      - {series: 'purser_kubeconfig_problems{problem="expiring",instance="a"}', values: 0x60 1x60}
      - {series: 'purser_kubeconfig_problems{problem="expired",instance="a"}', values: 0x60 1x60}
      - {series: 'purser_kubeconfig_problems{problem="unusable",instance="a"}', values: 0x60 1x60}
      - {series: 'purser_signer_life_left_ratio{instance="a"}', values: 0.33x60 0.1x60}
      - {series: 'purser_pool_accounts{pool="busy",level="ready",instance="a"}', values: 2x60 0x60}
      - {series: 'purser_pool_accounts{pool="busy",level="failed",instance="a"}', values: 0x121}
      - {series: 'purser_pool_size{pool="busy",instance="a"}', values: 2x121}
      - {series: 'purser_pool_waiting_claims{pool="busy",instance="a"}', values: 0x121}
      - {series: 'purser_pool_accounts{pool="unused",level="ready",instance="a"}', values: 0x121}
      - {series: 'purser_pool_size{pool="unused",instance="a"}', values: 0x121}
      - {series: 'purser_pool_waiting_claims{pool="unused",instance="a"}', values: 0x121}
      - {series: 'purser_ready{instance="a"}', values: 1x121}
      - {series: 'purser_log_append_failures_total{instance="a"}', values: 0x60 1+1x60}
      - {series: 'purser_ready{instance="b"}', values: 1x60 0x60}
      - {series: 'purser_config_reload_successful{instance="a"}', values: 1x60 0x60}
      - {series: 'purser_discovery_complete{instance="a"}', values: 1x60 0x60}
      - {series: 'purser_leader{instance="a"}', values: 1x60 0x60}
      - {series: 'purser_leader{instance="b"}', values: 0x121}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 59m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 110m
        exp_samples:
          - {labels: '{alertname="PurserRevocationStalled"}', value: 1}
          - {labels: '{alertname="PurserBlockStalled"}', value: 1}
          - {labels: '{alertname="PurserRotationStalled"}', value: 1}
          - {labels: '{alertname="PurserIncidentOpen"}', value: 1}
          - {labels: '{alertname="PurserDrift"}', value: 1}
          - {labels: '{alertname="PurserDriftRemoved"}', value: 1}
          - {labels: '{alertname="PurserAccessFailing"}', value: 2}
          - {labels: '{alertname="PurserCredentialExpiring"}', value: 1}
          - {labels: '{alertname="PurserCredentialExpired"}', value: 1}
          - {labels: '{alertname="PurserKubeconfigUnusable"}', value: 1}
          - {labels: '{alertname="PurserSignerExpiring"}', value: 1}
          - {labels: '{alertname="PurserPoolEmpty"}', value: 1}
          - {labels: '{alertname="PurserLogFailing"}', value: 2}
          - {labels: '{alertname="PurserConfigRefused"}', value: 1}
          - {labels: '{alertname="PurserDiscoveryFailing"}', value: 1}
          - {labels: '{alertname="PurserNoLeader"}', value: 1}
