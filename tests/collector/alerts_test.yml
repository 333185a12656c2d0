rule_files:
  - ../../collector/deploy/alerts.yml

tests:
  # The first three leak: the others are a warm-up, a rare verdict, and too little to matter.
  - interval: 1m
    input_series:
      - series: heapledger_growth_bytes_per_second{service="server",scope="leaks"}
        values: 0x10 16384x10 0 16384x20
      - series: heapledger_mapped_growth_bytes_per_second{service="server",scope="leaks"}
        values: 16384x40
      - series: heapledger_heap_growth_bytes_per_second{service="server",scope="leaks",heap="tbb"}
        values: 16384x40
      - series: heapledger_growth_bytes_per_second{service="server",scope="warms"}
        values: 0x20 900000x10 0x10
      - series: heapledger_growth_bytes_per_second{service="server",scope="wavers"}
        values: 0x5 900000 0x5 900000 0x5 900000 0x5 900000 0x5 900000 0x5 900000
      - series: heapledger_growth_bytes_per_second{service="server",scope="little"}
        values: 1000x40
    alert_rule_test:
      - eval_time: 35m
        alertname: HeapGrows
        exp_alerts:
          - exp_labels: {severity: warning, service: server, scope: leaks, heap: malloc}
            exp_annotations: {summary: leaks in server grows by 56.25MiB an hour in malloc}
          - exp_labels: {severity: warning, service: server, scope: leaks, heap: mmap}
            exp_annotations: {summary: leaks in server grows by 56.25MiB an hour in mmap}
          - exp_labels: {severity: warning, service: server, scope: leaks, heap: tbb}
            exp_annotations: {summary: leaks in server grows by 56.25MiB an hour in tbb}

  - interval: 1m
    input_series:
      - series: heapledger_findings_total{service="server",kind="overflow"}
        values: 0x30 1x60
    alert_rule_test:
      - {eval_time: 20m, alertname: HeapCorruption}
      - eval_time: 35m
        alertname: HeapCorruption
        exp_alerts:
          - exp_labels: {severity: critical, service: server, kind: overflow}
            exp_annotations: {summary: overflow in server}
      - {eval_time: 60m, alertname: HeapCorruption}

  # One scrape fails long after the finding; another service has one before its first scrape.
  - interval: 1m
    input_series:
      - series: heapledger_findings_total{service="old",kind="overflow"}
        values: 1x59 stale 1x60
      - series: heapledger_findings_total{service="new",kind="crash"}
        values: _x70 1x50
    alert_rule_test:
      - eval_time: 75m
        alertname: HeapCorruption
        exp_alerts:
          - exp_labels: {severity: critical, service: new, kind: crash}
            exp_annotations: {summary: crash in new}
      - {eval_time: 100m, alertname: HeapCorruption}

  - interval: 1m
    input_series:
      - series: heapledger_memory_left_seconds{service="leaks"}
        values: 3000-60x40
      - series: heapledger_memory_left_seconds{service="warms"}
        values: _x17 100x2 stale
      - series: heapledger_memory_kills_total{service="leaks"}
        values: 0x49 1x40
      - series: heapledger_collector_dropped_processes_total
        values: 0x49 38x40
    alert_rule_test:
      - eval_time: 20m
        alertname: MemoryLimitAhead
        exp_alerts:
          - exp_labels: {severity: warning, service: leaks}
            exp_annotations: {summary: leaks will reach its memory limit in 30m 0s}
      - {eval_time: 40m, alertname: KilledForMemory}
      - eval_time: 55m
        alertname: KilledForMemory
        exp_alerts:
          - exp_labels: {severity: critical, service: leaks}
            exp_annotations: {summary: The kernel killed a process of leaks; its ledger has what it held}
      - eval_time: 55m
        alertname: HeapledgerLosesRecordings
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The collector has dropped or refused processes; its log says why}
