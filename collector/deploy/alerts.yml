groups:
  - name: heapledger
    rules:
      # What the collector judges to grow, as a report does, in every heap.
      - record: program_scope_heap:heapledger_growth_bytes_per_second:sum
        expr: >
          label_replace(heapledger_growth_bytes_per_second, "heap", "malloc", "", "")
          or label_replace(heapledger_mapped_growth_bytes_per_second, "heap", "mmap", "", "")
          or heapledger_heap_growth_bytes_per_second
          or label_replace(label_replace(heapledger_resident_growth_bytes_per_second,
            "scope", "$1", "part", "(.*)"), "heap", "resident memory", "", "")

      # The median rides out a verdict that wavers, and the wait outlasts most warm-ups.
      - alert: HeapGrows
        expr: >
          3600 * quantile_over_time(0.5, program_scope_heap:heapledger_growth_bytes_per_second:sum[10m])
            > 16 * 2^20
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.scope }} in {{ $labels.service }} grows by {{ $value | humanize1024 }}B an hour in {{ $labels.heap }}"

      # The second half is for a first finding before the first scrape. It looks further back than
      # one sample, which a failed scrape would hide.
      - alert: HeapCorruption
        expr: >
          increase(heapledger_findings_total[15m]) > 0
          or
          (heapledger_findings_total > 0 unless last_over_time(heapledger_findings_total[1d] offset 15m))
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.kind }} in {{ $labels.service }}"

      - alert: MemoryLimitAhead
        expr: heapledger_memory_left_seconds < 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.service }} will reach its memory limit in {{ $value | humanizeDuration }}"

      - alert: KilledForMemory
        expr: >
          increase(heapledger_memory_kills_total[15m]) > 0
          or
          (heapledger_memory_kills_total > 0 unless last_over_time(heapledger_memory_kills_total[1d] offset 15m))
        labels:
          severity: critical
        annotations:
          summary: "The kernel killed a process of {{ $labels.service }}; its ledger has what it held"

      - alert: HeapledgerLosesRecordings
        expr: >
          increase(heapledger_collector_dropped_processes_total[15m]) > 0
          or increase(heapledger_collector_refused_clients_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The collector has dropped or refused processes; its log says why"

      - alert: HeapledgerCannotSave
        expr: heapledger_collector_unsaved_ledgers > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The collector cannot write its ledgers"
