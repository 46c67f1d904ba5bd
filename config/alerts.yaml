# Prometheus alert rules. They expect the job to be named quorate. docs/alerts.md says what to do for each.
groups:
  - name: quorate-canary
    rules:
      - alert: QuorateCanaryFailing
        expr: |
          increase(quorate_canary_probes_total{outcome="failed"}[2m])
          > ignoring (outcome) increase(quorate_canary_probes_total{outcome="ok"}[2m])
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'Most probes of broker {{ $labels.broker }} fail.'
          runbook: docs/alerts.md#quoratecanaryfailing
      - alert: QuorateCanarySilent
        expr: |
          sum without (outcome) (increase(quorate_canary_probes_total[5m])) == 0
          and quorate_canary_last_success_timestamp_seconds
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The canary of broker {{ $labels.broker }} has finished no probe for minutes.'
          runbook: docs/alerts.md#quoratecanarysilent
      - alert: QuorateCanaryLostRecords
        expr: increase(quorate_canary_lost_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: 'The canary of broker {{ $labels.broker }} lost acknowledged records.'
          runbook: docs/alerts.md#quoratecanarylostrecords
      - alert: QuorateCanaryDuplicates
        expr: increase(quorate_canary_duplicates_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: 'The canary of broker {{ $labels.broker }} found a record stored twice.'
          runbook: docs/alerts.md#quoratecanaryduplicates
      - alert: QuorateCanarySlow
        expr: histogram_quantile(0.9, rate(quorate_canary_latency_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'A tenth of the probes on {{ $labels.instance }} take over 0.5 s.'
          runbook: docs/alerts.md#quoratecanaryslow
  - name: quorate-cluster
    rules:
      - alert: QuorateNodeDown
        expr: up{job="quorate"} == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} cannot be scraped.'
          runbook: docs/alerts.md#quoratenodedown
      - alert: QuorateLeaderlessPartitions
        expr: quorate_leaderless_partitions > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} sees {{ $value }} partitions without a leader.'
          runbook: docs/alerts.md#quorateleaderlesspartitions
      - alert: QuorateUnwritablePartitions
        expr: quorate_unwritable_partitions > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} refuses writes to {{ $value }} partitions.'
          runbook: docs/alerts.md#quorateunwritablepartitions
      - alert: QuorateUnderReplicatedPartitions
        expr: quorate_under_replicated_partitions > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} partitions led by {{ $labels.instance }} have a replica that is behind.'
          runbook: docs/alerts.md#quorateunderreplicatedpartitions
      - alert: QuorateFrequentElections
        expr: increase(quorate_elections_repeated_total[3m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} has been holding elections for 15 minutes.'
          runbook: docs/alerts.md#quoratefrequentelections
      - alert: QuorateMetadataStoreUnreachable
        expr: quorate_metadata_store_reachable == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} cannot reach etcd.'
          runbook: docs/alerts.md#quoratemetadatastoreunreachable
      - alert: QuorateEventLoopBlocked
        expr: rate(quorate_event_loop_delay_seconds_sum[5m]) > 0.2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The event loop of {{ $labels.instance }} is blocked a fifth of the time.'
          runbook: docs/alerts.md#quorateeventloopblocked
      - alert: QuorateCertificateExpiring
        expr: quorate_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The certificate of {{ $labels.instance }} for {{ $labels.use }} expires within 14 days.'
          runbook: docs/alerts.md#quoratecertificateexpiring
      - alert: QuorateKeyReloadFailing
        expr: increase(quorate_key_reload_failures_total[30m]) > 0
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} cannot load new keys for {{ $labels.use }}.'
          runbook: docs/alerts.md#quoratekeyreloadfailing
      - alert: QuorateMetricsOmitted
        expr: quorate_metrics_omitted > 0
        for: 15m
        labels: { severity: info }
        annotations:
          summary: '{{ $value }} {{ $labels.kind }} have no series on {{ $labels.instance }}.'
          runbook: docs/alerts.md#quoratemetricsomitted
  - name: quorate-storage
    rules:
      - alert: QuorateDiskFilling
        expr: quorate_disk_watermark > 0 < 3
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The disk of {{ $labels.instance }} is nearly full.'
          runbook: docs/alerts.md#quoratediskfilling
      - alert: QuorateDiskFull
        expr: quorate_disk_watermark == 3
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'The disk of {{ $labels.instance }} is full.'
          runbook: docs/alerts.md#quoratediskfull
      - alert: QuorateDamagedSegments
        expr: quorate_damaged_segments > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} has {{ $value }} damaged segments that it has not repaired.'
          runbook: docs/alerts.md#quoratedamagedsegments
      - alert: QuorateCompactionFailing
        expr: increase(quorate_compaction_failures_total[30m]) > 0
        labels: { severity: warning }
        annotations:
          summary: 'Compaction fails for tenant {{ $labels.tenant }} on {{ $labels.instance }}.'
          runbook: docs/alerts.md#quoratecompactionfailing
  - name: quorate-traffic
    rules:
      - alert: QuorateAcknowledgementsSlow
        expr: histogram_quantile(0.99, rate(quorate_produce_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The p99 of acknowledgements on {{ $labels.instance }} is over 250 ms.'
          runbook: docs/alerts.md#quorateacknowledgementsslow
      - alert: QuorateUnknownOutcomes
        expr: sum without (reason) (rate(quorate_unknown_outcomes_total[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Writes of tenant {{ $labels.tenant }} on {{ $labels.instance }} keep ending without an acknowledgement.'
          runbook: docs/alerts.md#quorateunknownoutcomes
      - alert: QuorateProducesRefused
        expr: rate(quorate_refusals_total{operation="produce"}[5m]) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} keeps refusing batches of tenant {{ $labels.tenant }} with {{ $labels.reason }}.'
          runbook: docs/alerts.md#quorateproducesrefused
      - alert: QuorateHttpErrors
        expr: >-
          sum without (route, status) (rate(quorate_http_requests_total{status=~"5.."}[2m]))
          / sum without (route, status) (rate(quorate_http_requests_total[2m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} fails {{ $value | humanizePercentage }} of the HTTP requests of tenant {{ $labels.tenant }}.'
          runbook: docs/alerts.md#quoratehttperrors
      - alert: QuorateHotPartition
        expr: |
          sum without (instance, core) (rate(quorate_partition_appended_bytes_total[5m])) > 5e6
          > ignoring (partition) group_left ()
          4 * avg without (partition) (sum without (instance, core) (rate(quorate_partition_appended_bytes_total[5m])))
        for: 15m
        labels: { severity: info }
        annotations:
          summary: 'Partition {{ $labels.topic }}-{{ $labels.partition }} of tenant {{ $labels.tenant }} takes over 4 times the average of its topic.'
          runbook: docs/alerts.md#quoratehotpartition
      - alert: QuorateQuotaNearlyUsed
        expr: max without (instance, core) (quorate_quota_usage / quorate_quota_limit) > 0.9
        for: 15m
        labels: { severity: info }
        annotations:
          summary: 'Tenant {{ $labels.tenant }} uses over 90% of its quota {{ $labels.quota }}.'
          runbook: docs/alerts.md#quoratequotanearlyused
      - alert: QuorateBusyTenantsSlowed
        expr: avg_over_time(quorate_scheduler_pace[5m]) < 0.5
        for: 15m
        labels: { severity: info }
        annotations:
          summary: '{{ $labels.instance }} holds its busy tenants to under half of its time, for the sake of quiet ones.'
          runbook: docs/alerts.md#quoratebusytenantsslowed
  - name: quorate-objects
    rules:
      - alert: QuorateObjectReadsFailing
        expr: increase(quorate_object_read_failures_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'Objects of tenant {{ $labels.tenant }} cannot be read: {{ $labels.reason }}.'
          runbook: docs/alerts.md#quorateobjectreadsfailing
      - alert: QuorateTierUploadsBehind
        expr: quorate_tier_lag_bytes > 0 and quorate_tier_lag_bytes >= quorate_tier_lag_bytes offset 30m
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} does not keep up with the uploads of tenant {{ $labels.tenant }}.'
          runbook: docs/alerts.md#quoratetieruploadsbehind
      - alert: QuorateObjectOrphans
        expr: quorate_object_orphans > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} cannot delete {{ $value }} objects that nothing refers to.'
          runbook: docs/alerts.md#quorateobjectorphans
  - name: quorate-groups
    rules:
      - alert: QuorateGroupFallingBehind
        expr: |
          quorate_group_lag_age_seconds > 300
          and quorate_group_catch_up_seconds > 900
          and quorate_group_members > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'Group {{ $labels.group }} of tenant {{ $labels.tenant }} is {{ $value | humanizeDuration }} behind, and will not catch up soon.'
          runbook: docs/alerts.md#quorategroupfallingbehind
      - alert: QuorateGroupAbandoned
        expr: quorate_group_lag_age_seconds > 3600 and quorate_group_members == 0
        for: 15m
        labels: { severity: info }
        annotations:
          summary: 'Group {{ $labels.group }} of tenant {{ $labels.tenant }} has no members, and records wait for it.'
          runbook: docs/alerts.md#quorategroupabandoned
      - alert: QuorateGroupMissedRecords
        expr: quorate_group_missed_records > 0 and quorate_group_members > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} records were removed before group {{ $labels.group }} of tenant {{ $labels.tenant }} read them.'
          runbook: docs/alerts.md#quorategroupmissedrecords
      - alert: QuorateGroupRebalancing
        expr: sum without (reason) (increase(quorate_group_rebalances_started_total[5m])) > 3
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Group {{ $labels.group }} of tenant {{ $labels.tenant }} keeps rebalancing.'
          runbook: docs/alerts.md#quorategrouprebalancing
  - name: quorate-mirror-copying
    rules:
      - alert: QuorateMirrorBehind
        expr: quorate_mirror_seconds_at_risk > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Losing the source of mirror {{ $labels.mirror }} of tenant {{ $labels.tenant }} would lose {{ $value | humanizeDuration }} of records.'
          runbook: docs/alerts.md#quoratemirrorbehind
      - alert: QuorateMirrorStopped
        expr: quorate_mirror_stopped_partitions > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value }} partitions of mirror {{ $labels.mirror }} of tenant {{ $labels.tenant }} have stopped: {{ $labels.reason }}.'
          runbook: docs/alerts.md#quoratemirrorstopped
      - alert: QuorateMirrorTopicsNotFollowed
        expr: quorate_mirror_topic_problems > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'Mirror {{ $labels.mirror }} of tenant {{ $labels.tenant }} cannot create or update some topics.'
          runbook: docs/alerts.md#quoratemirrortopicsnotfollowed
  - name: quorate-mirror-cutover
    rules:
      - alert: QuorateMirrorStrandedRecords
        expr: quorate_mirror_stranded_records > 0
        labels: { severity: critical }
        annotations:
          summary: 'The source of promoted mirror {{ $labels.mirror }} of tenant {{ $labels.tenant }} has {{ $value }} records that this cluster lacks.'
          runbook: docs/alerts.md#quoratemirrorstrandedrecords
      - alert: QuorateMirrorGroupsNotFollowed
        expr: quorate_mirror_group_problems > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'Mirror {{ $labels.mirror }} of tenant {{ $labels.tenant }} cannot copy some group offsets or ACLs.'
          runbook: docs/alerts.md#quoratemirrorgroupsnotfollowed
  - name: quorate-retries
    rules:
      - alert: QuorateDeadLetters
        expr: quorate_dead_letters > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: 'Group {{ $labels.group }} of {{ $labels.tenant }} has {{ $value }} dead letters in {{ $labels.topic }}.'
          runbook: docs/alerts.md#quoratedeadletters
      - alert: QuoratePartitionPaused
        expr: quorate_retry_paused_partitions > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'Failed records hold up {{ $value }} partitions of {{ $labels.topic }} for group {{ $labels.group }} of {{ $labels.tenant }}.'
          runbook: docs/alerts.md#quoratepartitionpaused
