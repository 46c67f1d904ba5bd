// What must hold of the copies of a compacted partition once every fault has ended.
import type { Partition } from '../../src/partition/partition.js';
import type { CompactionProgress } from '../../src/storage/compaction/progress.js';
import type { Cluster } from '../cluster.js';

const LAG_MS_MAX = 10_000;

/** What a copy still has to compact, if `max.compaction.lag.ms` obliges it to. */
export function findUncompacted({ config, log, decidedOffset }: Partition): string | undefined {
  const { cleanOffset, horizonOffset, sweptOffset } = log.state.compaction;
  if (config.isCompacted && config.maxCompactionLagMs < LAG_MS_MAX && cleanOffset < decidedOffset)
    return `is clean only to ${cleanOffset}`;
  return sweptOffset < horizonOffset && cleanOffset <= decidedOffset ? `is swept only to ${sweptOffset}` : undefined;
}

/** `offsets` are those of all records in the copy. `before` is how it stood when the reading began. */
export function checkCompactedCopy(
  cluster: Cluster,
  { info, log }: Partition,
  offsets: readonly number[],
  before: CompactionProgress & { readonly startOffset: number },
): void {
  const history = cluster.historyOf(info);
  const { keys } = history;
  if (keys === undefined) return;
  const stale = offsets.find((offset) => keys.mustGo(offset, before.cleanOffset));
  if (stale !== undefined) history.violate('clean means clean', `a copy clean to ${before.cleanOffset} has ${stale}`);
  // A reader that the horizon or retention overtakes may miss a tombstone.
  const isSteady =
    log.state.startOffset === before.startOffset &&
    log.state.compaction.horizonOffset === before.horizonOffset &&
    before.sweptOffset >= before.horizonOffset;
  const key = isSteady ? keys.revivedKey(offsets) : undefined;
  if (key !== undefined) history.violate('deleted keys stay deleted', `a copy has a value for ${key}`);
  if (before.horizonOffset > 0 && isSteady) cluster.world.reach('tombstones were let go');
}

/** However a copy came by its log, it must expect the same of each producer as the history does. */
export function checkProducers(cluster: Cluster, { info, producers, log }: Partition): void {
  const history = cluster.historyOf(info);
  const known = producers.summarize();
  for (const entry of history.entries) {
    const isLast = history.entries.findLast(({ producerId }) => producerId === entry.producerId) === entry;
    if (entry.producerId < 0 || entry.batchId === undefined || !isLast || log.state.startOffset > 0) continue;
    const { lastSequence } = known.find(({ producerId }) => producerId === entry.producerId) ?? {};
    if (lastSequence !== entry.sequence + entry.endOffset - entry.baseOffset - 1)
      history.violate('producer order', `a copy has producer ${entry.producerId} at sequence ${lastSequence}`);
  }
}
