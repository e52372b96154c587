# For `promtool test rules`.
rule_files: [../../deploy/monitoring/alerts.yml]

tests:
  - name: a busy node whose users make mistakes raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="kiln", instance="a"}', values: 1+0x90 }
      - { series: 'kiln_requests_total{job="kiln", instance="a", outcome="failed"}', values: 0+100x90 }
      - { series: 'kiln_failures_total{job="kiln", instance="a", cause="input"}', values: 0+100x90 }
      - { series: 'kiln_failures_total{job="kiln", instance="a", cause="toolchain"}', values: 0+1x90 }
      - { series: 'kiln_workers_limit{job="kiln", instance="a"}', values: 0+0x90 }
      - { series: 'kiln_workers_limit{job="kiln", instance="b"}', values: 4+0x90 }
      - { series: 'kiln_crashes_total{job="kiln", instance="a"}', values: 99+0x90 }
      - { series: 'kiln_queue_length{job="kiln", instance="a"}', values: 50+0x90 }
      - { series: 'kiln_queue_limit{job="kiln", instance="a"}', values: 100+0x90 }
      - { series: 'kiln_evictions_total{job="kiln", instance="a"}', values: 0+10x90 }
      - { series: 'kiln_store_entries{job="kiln", instance="a"}', values: 5000+0x90 }
      - { series: 'kiln_nats_up{job="kiln", instance="a"}', values: 1+0x87 0 0 0 }
      - { series: 'kiln_credential_expiry_seconds{job="kiln", instance="a", kind="token", name="ci"}', values: 2000000-60x90 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 90m, exp_samples: [] }

  - name: a node with every trouble raises every alert
    interval: 1m
    input_series:
      - { series: 'up{job="kiln", instance="b"}', values: 0+0x90 }
      - { series: 'kiln_failed_checks_total{job="kiln", instance="a"}', values: 0+0x80 1+0x9 }
      - { series: 'kiln_requests_total{job="kiln", instance="a", outcome="failed"}', values: 0+100x90 }
      - { series: 'kiln_failures_total{job="kiln", instance="a", cause="toolchain"}', values: 0+10x90 }
      - { series: 'kiln_workers_limit{job="kiln", instance="a"}', values: 0+0x90 }
      - { series: 'kiln_workers_unconfined{job="kiln", instance="a"}', values: 1+0x90 }
      - { series: 'kiln_crashes_total{job="kiln", instance="a"}', values: 0+1x90 }
      - { series: 'kiln_queue_length{job="kiln", instance="a"}', values: 90+0x90 }
      - { series: 'kiln_queue_limit{job="kiln", instance="a"}', values: 100+0x90 }
      - { series: 'kiln_store_up{job="kiln", instance="a"}', values: 0+0x90 }
      - { series: 'kiln_shared_faults_total{job="kiln", instance="a"}', values: 0+1x90 }
      - { series: 'kiln_evictions_total{job="kiln", instance="a"}', values: 0+10x90 }
      - { series: 'kiln_store_entries{job="kiln", instance="a"}', values: 50+0x90 }
      - { series: 'kiln_nats_up{job="kiln", instance="a"}', values: 0+0x90 }
      - { series: 'kiln_shared_store_up{job="kiln", instance="a"}', values: 0+0x90 }
      - { series: 'kiln_credential_expiry_seconds{job="kiln", instance="a", kind="token", name="ci"}', values: 86400-60x90 }
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 90m
        exp_samples: [{ labels: "{}", value: 13 }]

  - name: a credential raises one alert for all nodes, also once it has expired
    interval: 1m
    input_series:
      - { series: 'kiln_credential_expiry_seconds{job="kiln", instance="a", kind="token", name="ci"}', values: 87000-60x10 }
      - { series: 'kiln_credential_expiry_seconds{job="kiln", instance="b", kind="token", name="ci"}', values: 87000-60x10 }
      - { series: 'kiln_credential_expiry_seconds{job="kiln", instance="a", kind="certificate", name="cert.pem"}', values: 300-60x10 }
    alert_rule_test:
      - alertname: KilnCredentialExpiring
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: kiln, kind: token, name: ci, severity: warning }
            exp_annotations: { summary: The token ci expires in 1d 0h 0m 0s. }
          - exp_labels: { job: kiln, kind: certificate, name: cert.pem, severity: warning }
            exp_annotations: { summary: The certificate cert.pem has expired. }
