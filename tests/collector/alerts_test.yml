rule_files:
  - ../../collector/deploy/alerts.yml

tests:
  # Of these only the first leaks: the others are sampling noise, a step, and a load that swings.
  - interval: 5m
    input_series:
      - series: heapledger_outstanding_bytes{program="server",scope="leaks"}
        values: 0+4194304x40
      - series: heapledger_outstanding_bytes{program="server",scope="noise"}
        values: 0+4194304x40
      - series: heapledger_outstanding_bytes{program="server",scope="step"}
        values: 0x25 900000000x15
      - series: heapledger_outstanding_bytes{program="server",scope="swings"}
        values: >-
          0 1e8 0 2e8 0 3e8 0 4e8 0 5e8 0 6e8 0 7e8 0 8e8 0 9e8 0 10e8 0 11e8 0 12e8 0 13e8 0 14e8
          0 15e8 0 16e8 0 17e8 0 18e8 0 19e8
      - series: heapledger_outstanding_error_bytes{program="server",scope="leaks"}
        values: 1000000x40
      - series: heapledger_outstanding_error_bytes{program="server",scope="noise"}
        values: 20000000x40
      - series: heapledger_outstanding_error_bytes{program="server",scope="step"}
        values: 0x40
      - series: heapledger_outstanding_error_bytes{program="server",scope="swings"}
        values: 0x40
    alert_rule_test:
      - eval_time: 3h
        alertname: HeapGrows
        exp_alerts:
          - exp_labels: {severity: warning, program: server, scope: leaks}
            exp_annotations: {summary: leaks in server grows by 48MiB an hour}

  - interval: 1m
    input_series:
      - series: heapledger_findings_total{program="server",kind="overflow"}
        values: 0x30 1x60
    alert_rule_test:
      - {eval_time: 20m, alertname: HeapCorruption}
      - eval_time: 35m
        alertname: HeapCorruption
        exp_alerts:
          - exp_labels: {severity: critical, program: server, kind: overflow}
            exp_annotations: {summary: overflow in server}
      - {eval_time: 60m, alertname: HeapCorruption}
