groups:
  - name: heapledger
    rules:
      # The least that a scope held in ten minutes. Load raises the peaks, and a leak the floor.
      - record: program_scope:heapledger_outstanding_bytes:min10m
        expr: min_over_time(heapledger_outstanding_bytes[10m])

      # The floor rose in each of the last two hours, by more than 16 MiB and the sampling error.
      - alert: HeapGrows
        expr: >
          (program_scope:heapledger_outstanding_bytes:min10m
            - program_scope:heapledger_outstanding_bytes:min10m offset 1h
            > 16 * 2^20 + 4 * heapledger_outstanding_error_bytes)
          and
          (program_scope:heapledger_outstanding_bytes:min10m offset 1h
            - program_scope:heapledger_outstanding_bytes:min10m offset 2h
            > 16 * 2^20 + 4 * heapledger_outstanding_error_bytes)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.scope }} in {{ $labels.program }} grows by {{ $value | humanize1024 }}B an hour"

      # The second half is for a program that had its first finding before its first scrape.
      - alert: HeapCorruption
        expr: >
          increase(heapledger_findings_total[15m]) > 0
          or
          (heapledger_findings_total > 0 unless heapledger_findings_total offset 15m)
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.kind }} in {{ $labels.program }}"

      - alert: HeapledgerCannotSave
        expr: heapledger_collector_unsaved_ledgers > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The collector cannot write its ledgers"
