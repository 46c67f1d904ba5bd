import { createHash } from 'node:crypto';
import { systemClock } from '../../platform/clock.js';
import { NodeDisk } from '../../platform/node-disk.js';
import { systemRandom } from '../../platform/random.js';
import { silentLogger } from '../../telemetry/logger.js';
import { storageLimits } from '../limits.js';
import type { DerivedState } from '../log-state.js';
import { Storage } from '../storage.js';

/** Derives nothing, and carries what a broker stored through unchanged. */
export function opaqueDerived(): DerivedState {
  let stored: Buffer = Buffer.alloc(0);
  return { append() {}, truncate() {}, encode: () => stored, load: (encoded) => void (stored = Buffer.from(encoded)) };
}

/** A digest of every log in the data directory of a stopped node. */
export async function readStoredLogs(dataDir: string) {
  const storage = await Storage.open({
    disk: new NodeDisk(dataDir),
    clock: systemClock,
    random: systemRandom,
    // Large enough that reading never leads to a checkpoint, which would store stale derived state.
    limits: { ...storageLimits(256 * 1024 * 1024), checkpointBytes: Infinity },
    newDerived: opaqueDerived,
    logger: silentLogger,
    damagePolicy: 'refuse',
    space: { watermark: 0, roomToCompactBytes: -1, spend() {} },
    fail(error) {
      throw error;
    },
  });
  const digests = [];
  for (const log of storage.logs.values()) {
    const { identity, startOffset, endOffset } = log.state;
    const hash = createHash('sha256');
    for (let offset = startOffset; offset < endOffset;) {
      const slice = await log.read(offset, endOffset, 1024 * 1024);
      for (const chunk of slice.chunks) hash.update(chunk);
      offset = slice.endOffset;
    }
    digests.push({
      topicId: identity.topicId,
      partition: identity.partition,
      startOffset,
      endOffset,
      sha256: hash.digest('hex'),
    });
  }
  await storage.close();
  return digests.sort((a, b) => a.topicId.localeCompare(b.topicId) || a.partition - b.partition);
}
