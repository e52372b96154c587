# Prometheus rules for kilnd, scraped as the job "kiln". docs/monitoring.md says what to do about each.
groups:
  - name: kiln
    rules:
      - alert: KilnDown
        expr: up{job="kiln"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: KilnWrongArtifact
        expr: increase(kiln_failed_checks_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "On {{ $labels.instance }}, a hit differed from a fresh compile."

      - alert: KilnRequestsFailing
        # A module that does not compile is its author's trouble, so only the service's causes count.
        expr: |
          sum by (job, instance) (rate(kiln_failures_total{cause=~"toolchain|unavailable|service"}[5m]))
            / sum by (job, instance) (rate(kiln_requests_total{outcome!="refused"}[5m])) > 0.05
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} fails more than 5% of requests through its own fault."

      - alert: KilnNoCompileNodes
        expr: sum by (job) (kiln_workers_limit) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No node has workers, so every miss fails.

      - alert: KilnWorkersUnconfined
        expr: kiln_workers_unconfined == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} compiles without confinement."

      - alert: KilnJobsCrashing
        expr: increase(kiln_crashes_total[15m]) > 5
        labels: { severity: warning }
        annotations:
          summary: "Jobs on {{ $labels.instance }} crash, or pass their time or memory limit."

      - alert: KilnQueueFull
        expr: kiln_queue_length / kiln_queue_limit > 0.8
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The queue of {{ $labels.instance }} is nearly full."

      - alert: KilnNotStoring
        expr: kiln_store_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} compiles without caching; its disk may be full."

      - alert: KilnStoreDamaged
        expr: increase(kiln_store_faults_total[1h]) > 10 or increase(kiln_shared_faults_total[1h]) > 10
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps finding faults in a store."

      - alert: KilnStoreTooSmall
        expr: increase(kiln_evictions_total[1h]) > (kiln_store_entries > 0)
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} evicts more in an hour than it holds."

      - alert: KilnNatsAway
        expr: kiln_nats_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach NATS."

      - alert: KilnSharedStoreAway
        expr: kiln_shared_store_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the shared store."

      - alert: KilnCredentialExpiring
        # Nodes share their tokens, so there is one alert for each credential and not for each node.
        expr: min by (job, kind, name) (kiln_credential_expiry_seconds) < 14 * 86400
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            The {{ $labels.kind }} {{ $labels.name }}
            {{ if gt $value 0.0 }}expires in {{ $value | humanizeDuration }}{{ else }}has expired{{ end }}.
