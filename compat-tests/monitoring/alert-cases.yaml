# For `promtool test rules`. In each case something called "bad" must raise the alert once its time has passed, and
# something called "good" must not. Samples are a minute apart.
rule_files:
  - ../../config/alerts.yaml
tests:
  - name: QuorateCanaryFailing
    interval: 1m
    input_series:
      - series: 'quorate_canary_probes_total{job="quorate",instance="bad",broker="1",outcome="failed"}'
        values: '0+10x60'
      - series: 'quorate_canary_probes_total{job="quorate",instance="bad",broker="1",outcome="ok"}'
        values: '0+2x60'
      - series: 'quorate_canary_probes_total{job="quorate",instance="good",broker="1",outcome="failed"}'
        values: '0+1x60'
      - series: 'quorate_canary_probes_total{job="quorate",instance="good",broker="1",outcome="ok"}'
        values: '0+11x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateCanaryFailing",alertstate="firing"})'
        eval_time: 30s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateCanaryFailing",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateCanarySilent
    interval: 1m
    input_series:
      - series: 'quorate_canary_probes_total{job="quorate",instance="bad",broker="1",outcome="ok"}'
        values: '9x60'
      - series: 'quorate_canary_last_success_timestamp_seconds{job="quorate",instance="bad",broker="1"}'
        values: '1x60'
      - series: 'quorate_canary_probes_total{job="quorate",instance="good",broker="1",outcome="ok"}'
        values: '0+12x60'
      - series: 'quorate_canary_last_success_timestamp_seconds{job="quorate",instance="good",broker="1"}'
        values: '0+60x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateCanarySilent",alertstate="firing"})'
        eval_time: 270s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateCanarySilent",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateCanaryLostRecords
    interval: 1m
    input_series:
      - series: 'quorate_canary_lost_total{job="quorate",instance="bad",broker="1"}'
        values: '0x10 1x50'
      - series: 'quorate_canary_lost_total{job="quorate",instance="good",broker="1"}'
        values: '3x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateCanaryLostRecords",alertstate="firing"})'
        eval_time: 5m
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateCanaryLostRecords",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateCanaryDuplicates
    interval: 1m
    input_series:
      - series: 'quorate_canary_duplicates_total{job="quorate",instance="bad",broker="1"}'
        values: '0x10 1x50'
      - series: 'quorate_canary_duplicates_total{job="quorate",instance="good",broker="1"}'
        values: '3x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateCanaryDuplicates",alertstate="firing"})'
        eval_time: 5m
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateCanaryDuplicates",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateCanarySlow
    interval: 1m
    input_series:
      - series: 'quorate_canary_latency_seconds_bucket{job="quorate",instance="bad",le="0.25"}'
        values: '0x60'
      - series: 'quorate_canary_latency_seconds_bucket{job="quorate",instance="bad",le="1"}'
        values: '0+600x60'
      - series: 'quorate_canary_latency_seconds_bucket{job="quorate",instance="bad",le="+Inf"}'
        values: '0+600x60'
      - series: 'quorate_canary_latency_seconds_bucket{job="quorate",instance="good",le="0.25"}'
        values: '0+600x60'
      - series: 'quorate_canary_latency_seconds_bucket{job="quorate",instance="good",le="1"}'
        values: '0+600x60'
      - series: 'quorate_canary_latency_seconds_bucket{job="quorate",instance="good",le="+Inf"}'
        values: '0+600x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateCanarySlow",alertstate="firing"})'
        eval_time: 570s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateCanarySlow",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateNodeDown
    interval: 1m
    input_series:
      - series: 'up{job="quorate",instance="bad"}'
        values: '0x60'
      - series: 'up{job="quorate",instance="good"}'
        values: '1x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateNodeDown",alertstate="firing"})'
        eval_time: 30s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateNodeDown",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateLeaderlessPartitions
    interval: 1m
    input_series:
      - series: 'quorate_leaderless_partitions{job="quorate",instance="bad"}'
        values: '4x60'
      - series: 'quorate_leaderless_partitions{job="quorate",instance="good"}'
        values: '0x19 4 0x40'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateLeaderlessPartitions",alertstate="firing"})'
        eval_time: 30s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateLeaderlessPartitions",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateUnwritablePartitions
    interval: 1m
    input_series:
      - series: 'quorate_unwritable_partitions{job="quorate",instance="bad"}'
        values: '4x60'
      - series: 'quorate_unwritable_partitions{job="quorate",instance="good"}'
        values: '0x19 4 0x40'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateUnwritablePartitions",alertstate="firing"})'
        eval_time: 30s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateUnwritablePartitions",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateUnderReplicatedPartitions
    interval: 1m
    input_series:
      - series: 'quorate_under_replicated_partitions{job="quorate",instance="bad"}'
        values: '4x60'
      - series: 'quorate_under_replicated_partitions{job="quorate",instance="good"}'
        values: '0x14 4x6 0x40'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateUnderReplicatedPartitions",alertstate="firing"})'
        eval_time: 570s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateUnderReplicatedPartitions",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateFrequentElections
    interval: 1m
    input_series:
      - series: 'quorate_elections_repeated_total{job="quorate",instance="bad"}'
        values: '0+1x60'
      - series: 'quorate_elections_repeated_total{job="quorate",instance="good"}'
        values: '0x17 900x43'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateFrequentElections",alertstate="firing"})'
        eval_time: 870s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateFrequentElections",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateMetadataStoreUnreachable
    interval: 1m
    input_series:
      - series: 'quorate_metadata_store_reachable{job="quorate",instance="bad"}'
        values: '0x60'
      - series: 'quorate_metadata_store_reachable{job="quorate",instance="good"}'
        values: '1x19 0 1x40'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateMetadataStoreUnreachable",alertstate="firing"})'
        eval_time: 90s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateMetadataStoreUnreachable",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateEventLoopBlocked
    interval: 1m
    input_series:
      - series: 'quorate_event_loop_delay_seconds_sum{job="quorate",instance="bad"}'
        values: '0+20x60'
      - series: 'quorate_event_loop_delay_seconds_sum{job="quorate",instance="good"}'
        values: '0+2x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateEventLoopBlocked",alertstate="firing"})'
        eval_time: 570s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateEventLoopBlocked",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateCertificateExpiring
    interval: 1m
    input_series:
      - series: 'quorate_certificate_expiry_timestamp_seconds{job="quorate",instance="bad",use="clients"}'
        values: '1000000x60'
      - series: 'quorate_certificate_expiry_timestamp_seconds{job="quorate",instance="good",use="clients"}'
        values: '2000000x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateCertificateExpiring",alertstate="firing"})'
        eval_time: 570s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateCertificateExpiring",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateKeyReloadFailing
    interval: 1m
    input_series:
      - series: 'quorate_key_reload_failures_total{job="quorate",instance="bad",use="clients"}'
        values: '0x10 1x50'
      - series: 'quorate_key_reload_failures_total{job="quorate",instance="good",use="clients"}'
        values: '3x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateKeyReloadFailing",alertstate="firing"})'
        eval_time: 5m
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateKeyReloadFailing",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateMetricsOmitted
    interval: 1m
    input_series:
      - series: 'quorate_metrics_omitted{job="quorate",instance="bad",kind="groups"}'
        values: '7x60'
      - series: 'quorate_metrics_omitted{job="quorate",instance="good",kind="groups"}'
        values: '0x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateMetricsOmitted",alertstate="firing"})'
        eval_time: 870s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateMetricsOmitted",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateDiskFilling
    interval: 1m
    input_series:
      - series: 'quorate_disk_watermark{job="quorate",instance="bad"}'
        values: '1x60'
      - series: 'quorate_disk_watermark{job="quorate",instance="good"}'
        values: '0x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateDiskFilling",alertstate="firing"})'
        eval_time: 270s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateDiskFilling",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateDiskFull
    interval: 1m
    input_series:
      - series: 'quorate_disk_watermark{job="quorate",instance="bad"}'
        values: '3x60'
      - series: 'quorate_disk_watermark{job="quorate",instance="good"}'
        values: '2x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateDiskFull",alertstate="firing"})'
        eval_time: 30s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateDiskFull",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateDamagedSegments
    interval: 1m
    input_series:
      - series: 'quorate_damaged_segments{job="quorate",instance="bad"}'
        values: '1x60'
      - series: 'quorate_damaged_segments{job="quorate",instance="good"}'
        values: '0x17 1x3 0x40'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateDamagedSegments",alertstate="firing"})'
        eval_time: 570s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateDamagedSegments",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateCompactionFailing
    interval: 1m
    input_series:
      - series: 'quorate_compaction_failures_total{job="quorate",instance="bad",tenant="acme"}'
        values: '0x10 1x50'
      - series: 'quorate_compaction_failures_total{job="quorate",instance="good",tenant="acme"}'
        values: '3x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateCompactionFailing",alertstate="firing"})'
        eval_time: 5m
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateCompactionFailing",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateAcknowledgementsSlow
    interval: 1m
    input_series:
      - series: 'quorate_produce_duration_seconds_bucket{job="quorate",instance="bad",le="0.1"}'
        values: '0x60'
      - series: 'quorate_produce_duration_seconds_bucket{job="quorate",instance="bad",le="1"}'
        values: '0+600x60'
      - series: 'quorate_produce_duration_seconds_bucket{job="quorate",instance="bad",le="+Inf"}'
        values: '0+600x60'
      - series: 'quorate_produce_duration_seconds_bucket{job="quorate",instance="good",le="0.1"}'
        values: '0+600x60'
      - series: 'quorate_produce_duration_seconds_bucket{job="quorate",instance="good",le="1"}'
        values: '0+600x60'
      - series: 'quorate_produce_duration_seconds_bucket{job="quorate",instance="good",le="+Inf"}'
        values: '0+600x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateAcknowledgementsSlow",alertstate="firing"})'
        eval_time: 570s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateAcknowledgementsSlow",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateUnknownOutcomes
    interval: 1m
    input_series:
      - series: 'quorate_unknown_outcomes_total{job="quorate",instance="bad",tenant="acme",reason="REQUEST_TIMED_OUT"}'
        values: '0+5x60'
      - series: 'quorate_unknown_outcomes_total{job="quorate",instance="good",tenant="acme",reason="REQUEST_TIMED_OUT"}'
        values: '0x18 50x42'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateUnknownOutcomes",alertstate="firing"})'
        eval_time: 270s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateUnknownOutcomes",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateProducesRefused
    interval: 1m
    input_series:
      - series: 'quorate_refusals_total{job="quorate",instance="bad",tenant="acme",operation="produce",reason="MESSAGE_TOO_LARGE"}'
        values: '0+60x60'
      - series: 'quorate_refusals_total{job="quorate",instance="bad",tenant="acme",operation="fetch",reason="OFFSET_OUT_OF_RANGE"}'
        values: '0x60'
      - series: 'quorate_refusals_total{job="quorate",instance="good",tenant="acme",operation="produce",reason="MESSAGE_TOO_LARGE"}'
        values: '0+1x60'
      - series: 'quorate_refusals_total{job="quorate",instance="good",tenant="acme",operation="fetch",reason="OFFSET_OUT_OF_RANGE"}'
        values: '0+60x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateProducesRefused",alertstate="firing"})'
        eval_time: 570s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateProducesRefused",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateHttpErrors
    interval: 1m
    input_series:
      - series: 'quorate_http_requests_total{job="quorate",instance="bad",tenant="acme",route="POST /v1/topics",status="503"}'
        values: '0+10x60'
      - series: 'quorate_http_requests_total{job="quorate",instance="bad",tenant="acme",route="POST /v1/topics",status="201"}'
        values: '0+90x60'
      - series: 'quorate_http_requests_total{job="quorate",instance="good",tenant="acme",route="POST /v1/topics",status="503"}'
        values: '0+1x60'
      - series: 'quorate_http_requests_total{job="quorate",instance="good",tenant="acme",route="POST /v1/topics",status="429"}'
        values: '0+99x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateHttpErrors",alertstate="firing"})'
        eval_time: 270s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateHttpErrors",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateHotPartition
    interval: 1m
    input_series:
      - series: 'quorate_partition_appended_bytes_total{job="quorate",instance="node-0",tenant="acme",topic="bad",partition="0"}'
        values: '0+600000000x60'
      - series: 'quorate_partition_appended_bytes_total{job="quorate",instance="node-1",tenant="acme",topic="bad",partition="1"}'
        values: '0+600000x60'
      - series: 'quorate_partition_appended_bytes_total{job="quorate",instance="node-2",tenant="acme",topic="bad",partition="2"}'
        values: '0+600000x60'
      - series: 'quorate_partition_appended_bytes_total{job="quorate",instance="node-0",tenant="acme",topic="bad",partition="3"}'
        values: '0+600000x60'
      - series: 'quorate_partition_appended_bytes_total{job="quorate",instance="node-1",tenant="acme",topic="bad",partition="4"}'
        values: '0+600000x60'
      - series: 'quorate_partition_appended_bytes_total{job="quorate",instance="node-0",tenant="acme",topic="good",partition="0"}'
        values: '0+600000000x60'
      - series: 'quorate_partition_appended_bytes_total{job="quorate",instance="node-1",tenant="acme",topic="good",partition="1"}'
        values: '0+600000000x60'
      - series: 'quorate_partition_appended_bytes_total{job="quorate",instance="node-0",tenant="acme",topic="good-small",partition="0"}'
        values: '0+6000000x60'
      - series: 'quorate_partition_appended_bytes_total{job="quorate",instance="node-1",tenant="acme",topic="good-small",partition="1"}'
        values: '0x60'
      - series: 'quorate_partition_appended_bytes_total{job="quorate",instance="node-2",tenant="acme",topic="good-small",partition="2"}'
        values: '0x60'
      - series: 'quorate_partition_appended_bytes_total{job="quorate",instance="node-0",tenant="acme",topic="good-small",partition="3"}'
        values: '0x60'
      - series: 'quorate_partition_appended_bytes_total{job="quorate",instance="node-1",tenant="acme",topic="good-small",partition="4"}'
        values: '0x60'
    promql_expr_test:
      - expr: 'count by (topic) (ALERTS{alertname="QuorateHotPartition",alertstate="firing"})'
        eval_time: 870s
        exp_samples: []
      - expr: 'count by (topic) (ALERTS{alertname="QuorateHotPartition",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{topic="bad"}', value: 1 }]
  - name: QuorateQuotaNearlyUsed
    interval: 1m
    input_series:
      - series: 'quorate_quota_usage{job="quorate",instance="node-0",tenant="bad",quota="partitions"}'
        values: '95x60'
      - series: 'quorate_quota_limit{job="quorate",instance="node-0",tenant="bad",quota="partitions"}'
        values: '100x60'
      - series: 'quorate_quota_usage{job="quorate",instance="node-0",tenant="good",quota="partitions"}'
        values: '80x60'
      - series: 'quorate_quota_limit{job="quorate",instance="node-0",tenant="good",quota="partitions"}'
        values: '100x60'
    promql_expr_test:
      - expr: 'count by (tenant) (ALERTS{alertname="QuorateQuotaNearlyUsed",alertstate="firing"})'
        eval_time: 870s
        exp_samples: []
      - expr: 'count by (tenant) (ALERTS{alertname="QuorateQuotaNearlyUsed",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{tenant="bad"}', value: 1 }]
  - name: QuorateBusyTenantsSlowed
    interval: 1m
    input_series:
      - series: 'quorate_scheduler_pace{job="quorate",instance="bad"}'
        values: '0.1x60'
      - series: 'quorate_scheduler_pace{job="quorate",instance="good"}'
        values: '0.8x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateBusyTenantsSlowed",alertstate="firing"})'
        eval_time: 870s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateBusyTenantsSlowed",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateObjectReadsFailing
    interval: 1m
    input_series:
      - series: 'quorate_object_read_failures_total{job="quorate",instance="bad",tenant="acme",reason="unavailable"}'
        values: '0+1x60'
      - series: 'quorate_object_read_failures_total{job="quorate",instance="good",tenant="acme",reason="unavailable"}'
        values: '0x17 40x43'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateObjectReadsFailing",alertstate="firing"})'
        eval_time: 9m
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateObjectReadsFailing",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateTierUploadsBehind
    interval: 1m
    input_series:
      - series: 'quorate_tier_lag_bytes{job="quorate",instance="bad",tenant="acme"}'
        values: '1+5x120'
      - series: 'quorate_tier_lag_bytes{job="quorate",instance="good",tenant="acme"}'
        values: '900-5x120'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateTierUploadsBehind",alertstate="firing"})'
        eval_time: 80m
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateTierUploadsBehind",alertstate="firing"})'
        eval_time: 100m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateObjectOrphans
    interval: 1m
    input_series:
      - series: 'quorate_object_orphans{job="quorate",instance="bad"}'
        values: '3x120'
      - series: 'quorate_object_orphans{job="quorate",instance="good"}'
        values: '3x40 0x80'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateObjectOrphans",alertstate="firing"})'
        eval_time: 50m
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateObjectOrphans",alertstate="firing"})'
        eval_time: 70m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateGroupFallingBehind
    interval: 1m
    input_series:
      - series: 'quorate_group_lag_age_seconds{job="quorate",instance="bad",tenant="acme",group="billing"}'
        values: '600x60'
      - series: 'quorate_group_catch_up_seconds{job="quorate",instance="bad",tenant="acme",group="billing"}'
        values: '5000x60'
      - series: 'quorate_group_members{job="quorate",instance="bad",tenant="acme",group="billing"}'
        values: '2x60'
      - series: 'quorate_group_lag_age_seconds{job="quorate",instance="good",tenant="acme",group="billing"}'
        values: '600x60'
      - series: 'quorate_group_catch_up_seconds{job="quorate",instance="good",tenant="acme",group="billing"}'
        values: '60x60'
      - series: 'quorate_group_members{job="quorate",instance="good",tenant="acme",group="billing"}'
        values: '2x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateGroupFallingBehind",alertstate="firing"})'
        eval_time: 570s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateGroupFallingBehind",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateGroupAbandoned
    interval: 1m
    input_series:
      - series: 'quorate_group_lag_age_seconds{job="quorate",instance="bad",tenant="acme",group="billing"}'
        values: '4000x60'
      - series: 'quorate_group_members{job="quorate",instance="bad",tenant="acme",group="billing"}'
        values: '0x60'
      - series: 'quorate_group_lag_age_seconds{job="quorate",instance="good",tenant="acme",group="billing"}'
        values: '4000x60'
      - series: 'quorate_group_members{job="quorate",instance="good",tenant="acme",group="billing"}'
        values: '2x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateGroupAbandoned",alertstate="firing"})'
        eval_time: 870s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateGroupAbandoned",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateGroupMissedRecords
    interval: 1m
    input_series:
      - series: 'quorate_group_missed_records{job="quorate",instance="bad",tenant="acme",group="billing"}'
        values: '9x60'
      - series: 'quorate_group_members{job="quorate",instance="bad",tenant="acme",group="billing"}'
        values: '2x60'
      - series: 'quorate_group_missed_records{job="quorate",instance="good",tenant="acme",group="billing"}'
        values: '0x60'
      - series: 'quorate_group_members{job="quorate",instance="good",tenant="acme",group="billing"}'
        values: '2x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateGroupMissedRecords",alertstate="firing"})'
        eval_time: 270s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateGroupMissedRecords",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateGroupRebalancing
    interval: 1m
    input_series:
      - series: 'quorate_group_rebalances_started_total{job="quorate",instance="bad",tenant="acme",group="billing",reason="member_expired"}'
        values: '0+2x60'
      - series: 'quorate_group_rebalances_started_total{job="quorate",instance="good",tenant="acme",group="billing",reason="member_expired"}'
        values: '0x17 40x43'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateGroupRebalancing",alertstate="firing"})'
        eval_time: 870s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateGroupRebalancing",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateMirrorBehind
    interval: 1m
    input_series:
      - series: 'quorate_mirror_seconds_at_risk{job="quorate",instance="bad",tenant="acme",mirror="east"}'
        values: '400x60'
      - series: 'quorate_mirror_seconds_at_risk{job="quorate",instance="good",tenant="acme",mirror="east"}'
        values: '400 20x59'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateMirrorBehind",alertstate="firing"})'
        eval_time: 270s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateMirrorBehind",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateMirrorStopped
    interval: 1m
    input_series:
      - series: 'quorate_mirror_stopped_partitions{job="quorate",instance="bad",tenant="acme",mirror="east",reason="expired"}'
        values: '1x60'
      - series: 'quorate_mirror_stopped_partitions{job="quorate",instance="good",tenant="acme",mirror="east",reason="expired"}'
        values: '0x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateMirrorStopped",alertstate="firing"})'
        eval_time: 30s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateMirrorStopped",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateMirrorTopicsNotFollowed
    interval: 1m
    input_series:
      - series: 'quorate_mirror_topic_problems{job="quorate",instance="bad",tenant="acme",mirror="east"}'
        values: '1x60'
      - series: 'quorate_mirror_topic_problems{job="quorate",instance="good",tenant="acme",mirror="east"}'
        values: '1 0x59'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateMirrorTopicsNotFollowed",alertstate="firing"})'
        eval_time: 270s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateMirrorTopicsNotFollowed",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateMirrorStrandedRecords
    interval: 1m
    input_series:
      - series: 'quorate_mirror_stranded_records{job="quorate",instance="bad",tenant="acme",mirror="move"}'
        values: '0x18 1x41'
      - series: 'quorate_mirror_stranded_records{job="quorate",instance="good",tenant="acme",mirror="move"}'
        values: '0x60'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateMirrorStrandedRecords",alertstate="firing"})'
        eval_time: 15m
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateMirrorStrandedRecords",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateMirrorGroupsNotFollowed
    interval: 1m
    input_series:
      - series: 'quorate_mirror_group_problems{job="quorate",instance="bad",tenant="acme",mirror="move"}'
        values: '1x60'
      - series: 'quorate_mirror_group_problems{job="quorate",instance="good",tenant="acme",mirror="move"}'
        values: '0x17 1x43'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateMirrorGroupsNotFollowed",alertstate="firing"})'
        eval_time: 570s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateMirrorGroupsNotFollowed",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuorateDeadLetters
    interval: 1m
    input_series:
      - series: 'quorate_dead_letters{job="quorate",instance="bad",tenant="acme",group="billing",topic="orders"}'
        values: '1x60'
      - series: 'quorate_dead_letters{job="quorate",instance="good",tenant="acme",group="billing",topic="orders"}'
        values: '1 0x59'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuorateDeadLetters",alertstate="firing"})'
        eval_time: 30s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuorateDeadLetters",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
  - name: QuoratePartitionPaused
    interval: 1m
    input_series:
      - series: 'quorate_retry_paused_partitions{job="quorate",instance="bad",tenant="acme",group="billing",topic="orders"}'
        values: '1x60'
      - series: 'quorate_retry_paused_partitions{job="quorate",instance="good",tenant="acme",group="billing",topic="orders"}'
        values: '1 0x59'
    promql_expr_test:
      - expr: 'count by (instance) (ALERTS{alertname="QuoratePartitionPaused",alertstate="firing"})'
        eval_time: 270s
        exp_samples: []
      - expr: 'count by (instance) (ALERTS{alertname="QuoratePartitionPaused",alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
