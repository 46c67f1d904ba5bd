import { type Clock, nextTurn } from '../platform/clock.js';
import { retentionOffset } from '../storage/retention.js';
import type { Storage } from '../storage/storage.js';
import { firstLiveMarkerOffset } from './aborted-reads.js';
import { type Partition, PARTITIONS_PER_TURN } from './partition.js';

/**
 * Expires old producers on every replica, and old records on leaders. Followers take their start offset from the
 * leader, so that all copies begin at the same record.
 */
export async function sweepRetention(
  partitions: Iterable<Partition>,
  storage: Pick<Storage, 'flush'>,
  clock: Clock,
  producerExpiryMs: number,
): Promise<void> {
  const unflushed: Partition[] = [];
  let count = 0;
  for (const partition of partitions) {
    if (++count % PARTITIONS_PER_TURN === 0) await nextTurn(clock);
    const { log, config } = partition;
    const { retentionMs, retentionBytes } = config.localRetention;
    partition.producers.transactions?.tidy(firstLiveMarkerOffset(log), log.commitOffset, log.state.flushedOffset);
    partition.producers.forgetBefore(clock.wallMs() - producerExpiryMs);
    trimDeleted(partition);
    if (partition.leader === undefined || (retentionMs < 0 && retentionBytes < 0)) continue;
    trimExpired(partition, clock);
    if (log.state.flushedOffset < log.state.endOffset) unflushed.push(partition);
  }
  // A quiet partition's records could otherwise stay in the journal, out of retention's sight. The flushes are asked
  // for together, so that they share packs.
  await Promise.all(
    unflushed.map((partition) => storage.flush(partition.log).then(() => trimExpired(partition, clock))),
  );
}

/** A tiered partition's records go only by its own steps, which know what the store has. */
function trimExpired({ leader, log, config, decidedOffset }: Partition, clock: Clock): void {
  if (!config.isTiered) leader?.trim(retentionOffset(log.state.segments, config, clock.wallMs(), decidedOffset));
}

/** Frees the space of records that a client has deleted. A log can start only where a batch is known to. */
export function trimDeleted(partition: Partition): void {
  const { leader, log } = partition;
  const { deletedOffset, startOffset, segments } = log.state;
  if (leader === undefined || deletedOffset <= startOffset) return;
  const limitOffset = Math.min(deletedOffset, partition.decidedOffset);
  const wholeSegments = segments.findLast(({ endOffset }) => endOffset <= limitOffset)?.endOffset ?? 0;
  leader.trim(limitOffset === log.commitOffset ? limitOffset : wholeSegments);
}
