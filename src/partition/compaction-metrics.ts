import { bytesBelow } from '../storage/compaction/schedule.js';
import type { CounterCell, CounterFamily, Metrics } from '../telemetry/metrics.js';
import { SYSTEM_TENANT } from '../tenancy/principal.js';
import type { Partition } from './partition.js';

export interface CompactionMetrics {
  readonly inputBytes: CounterCell;
  readonly outputBytes: CounterCell;
  readonly seconds: CounterCell;
  readonly passes: CounterCell;
  readonly failures: CounterFamily;
}

export function exportCompactionMetrics(
  partitions: ReadonlyMap<number, Partition>,
  metrics: Metrics,
): CompactionMetrics {
  const dirtyHelp = 'Bytes in segments of compacted topics that no pass has gone through.';
  metrics.gauge('quorate_compaction_dirty_bytes', dirtyHelp, [], (emit) => {
    let bytes = 0;
    for (const { config, log } of partitions.values()) {
      const { state } = log;
      if (config.isCompacted) bytes += bytesBelow(state, Infinity) - bytesBelow(state, state.compaction.cleanOffset);
    }
    emit(Math.round(bytes));
  });
  const cell = (name: string, help: string): CounterCell => metrics.counter(name, help, []).cell();
  const failuresHelp = 'Passes that met a batch they cannot rewrite, or a full disk.';
  const failures = metrics.counter('quorate_compaction_failures_total', failuresHelp, ['tenant']);
  // The internal topics are always compacted, and a rate sees a first failure only if the series was there before it.
  failures.cell(SYSTEM_TENANT);
  return {
    inputBytes: cell(
      'quorate_compaction_input_bytes_total',
      'Bytes of the segments that passes went through, counted once for each pass.',
    ),
    outputBytes: cell('quorate_compaction_output_bytes_total', 'Bytes of the segments that passes wrote.'),
    seconds: cell(
      'quorate_compaction_seconds_total',
      'Time spent in passes, waiting included. Input bytes divided by this is the rate.',
    ),
    passes: cell('quorate_compaction_passes_total', 'Passes that finished.'),
    failures,
  };
}
