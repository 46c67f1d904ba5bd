import { systemClock } from '../../src/platform/clock.js';
import { NodeDisk } from '../../src/platform/node-disk.js';
import { systemRandom } from '../../src/platform/random.js';
import { storageLimits } from '../../src/storage/limits.js';
import type { Log } from '../../src/storage/log.js';
import type { DerivedState } from '../../src/storage/log-state.js';
import { Storage } from '../../src/storage/storage.js';
import { silentLogger } from '../../src/telemetry/logger.js';
import { batchBaseOffset, batchMaxTimestamp } from '../../wire/batch.js';
import { splitBatches } from '../../wire/records.js';
import { digestLog, type LogDigest } from './checkers/replicas.js';

/** A digest of every log in the data directory of a stopped node, up to its first batch that is later than `untilMs`. */
export async function digestStoredLogs(dataDir: string, untilMs = Infinity): Promise<LogDigest[]> {
  const storage = await Storage.open({
    disk: new NodeDisk(dataDir),
    clock: systemClock,
    random: systemRandom,
    // Large enough that reading never leads to a checkpoint, which would store stale derived state.
    limits: { ...storageLimits(256 * 1024 * 1024), checkpointBytes: Infinity },
    newDerived: opaqueDerived,
    logger: silentLogger,
    damagePolicy: 'refuse',
    space: { watermark: 0, roomToCompactBytes: Infinity, spend() {} },
    fail(error) {
      throw error;
    },
  });
  const digests = [];
  for (const log of storage.logs.values()) {
    const { identity, startOffset } = log.state;
    const endOffset = await endAsOf(log, untilMs);
    const { topicId, partition } = identity;
    digests.push(await digestLog({ topicId, partition, startOffset, endOffset }, batchesOf(log, endOffset)));
  }
  await storage.close();
  return digests.sort((a, b) => a.topicId.localeCompare(b.topicId) || a.partition - b.partition);
}

async function endAsOf(log: Log, untilMs: number): Promise<number> {
  for await (const batch of batchesOf(log, log.state.endOffset))
    if (batchMaxTimestamp(batch, 0) > untilMs) return batchBaseOffset(batch, 0);
  return log.state.endOffset;
}

async function* batchesOf(log: Log, endOffset: number): AsyncGenerator<Buffer> {
  for (let offset = log.state.startOffset; offset < endOffset;) {
    const slice = await log.read(offset, endOffset, 1024 * 1024);
    for (const chunk of slice.chunks) yield* splitBatches(chunk);
    offset = slice.endOffset;
  }
}

/** Derives nothing, and carries what a broker stored through unchanged. */
function opaqueDerived(): DerivedState {
  let stored: Buffer = Buffer.alloc(0);
  return { append() {}, truncate() {}, encode: () => stored, load: (encoded) => void (stored = Buffer.from(encoded)) };
}
