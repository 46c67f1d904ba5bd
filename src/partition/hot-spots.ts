// The busiest partitions and their most frequent keys. Keys are sampled from the memory ring during a scrape, so the
// data path pays nothing for them.
import { createHmac } from 'node:crypto';
import { batchBaseOffset } from '../../wire/batch.js';
import type { Settings } from '../config/settings.js';
import { type Clock, nextTurn } from '../platform/clock.js';
import type { Random } from '../platform/random.js';
import type { Logger } from '../telemetry/logger.js';
import type { Metrics } from '../telemetry/metrics.js';
import { SharedReading } from '../telemetry/shared-reading.js';
import { isCanaryTenant } from '../tenancy/principal.js';
import { findHotKeys, type HotKey, SAMPLE_BATCHES_MAX, SAMPLE_BYTES_MAX } from './key-sample.js';
import type { Partition } from './partition.js';
import { partitionLabels } from './partition-metrics.js';
import { TrafficMeter } from './traffic-meter.js';

const HOT_PARTITIONS_MAX = 10;
/** A rate over less time than this would be noise. */
const WINDOW_MS_MIN = 2000;

export interface HotSpotParts {
  readonly partitions: ReadonlyMap<number, Partition>;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly random: Random;
  readonly metrics: Metrics;
  readonly logger: Logger;
}

interface HotPartition {
  readonly partition: Partition;
  readonly bytesPerSecond: number;
  readonly keys: readonly HotKey[];
}

export function exportHotSpots({ partitions, settings, clock, random, metrics, logger }: HotSpotParts): void {
  const meter = new TrafficMeter(partitions, clock);
  let secret: string | Buffer | undefined = settings['cluster.secret'];
  let last = { atMs: -Infinity, found: [] as HotPartition[] };
  const isLed = (partition: Partition | undefined): partition is Partition =>
    partition?.leader !== undefined && !partition.isInternal && !isCanaryTenant(partition.info.topic.tenant);

  async function keysOf(partition: Partition): Promise<HotKey[]> {
    const { topicId } = partition.info.topic;
    secret ??= random.bytes(32);
    // One for each topic, so that nobody learns a key's hash by writing it to a topic of their own.
    const topicSecret = createHmac('sha256', secret).update(`hot keys of ${topicId}`).digest();
    return findHotKeys(latestBatches(partition), topicSecret).catch((error: unknown) => {
      logger.debug({ err: error, topicId }, 'cannot sample keys');
      return [];
    });
  }

  const reading = new SharedReading<HotPartition[]>(clock, [], async () => {
    if (clock.monotonicMs() - last.atMs < WINDOW_MS_MIN) return last.found;
    const atMs = clock.monotonicMs();
    const found: HotPartition[] = [];
    for (const [logId, bytesPerSecond] of meter.report().busiest) {
      const partition = partitions.get(logId);
      if (!isLed(partition) || found.length === HOT_PARTITIONS_MAX) continue;
      found.push({ partition, bytesPerSecond, keys: await keysOf(partition) });
      await nextTurn(clock);
    }
    last = { atMs, found };
    return found;
  });
  const hottest = async (): Promise<HotPartition[]> =>
    (await reading.take()).filter(({ partition }) => isLed(partition));

  const hot = metrics.table(['tenant', 'topic', 'partition'], hottest, ({ partition }) => partitionLabels(partition));
  hot.gauge(
    'quorate_hot_partition_bytes_per_second',
    `Bytes committed since the last scrape, for the ${HOT_PARTITIONS_MAX} busiest partitions that this node leads.`,
    ({ bytesPerSecond }) => bytesPerSecond,
  );
  const keys = metrics.table(
    ['tenant', 'topic', 'partition', 'key_hash'],
    async () => (await hottest()).flatMap(({ partition, keys }) => keys.map((key) => ({ partition, ...key }))),
    ({ partition, hash }) => [...partitionLabels(partition), hash],
  );
  keys.gauge(
    'quorate_hot_key_ratio',
    "The key's share of a sample of a hot partition's latest records.",
    ({ share }) => share,
  );
  keys.gauge(
    'quorate_hot_key_offset',
    'The offset of a record that has the key. Read it to learn the key.',
    ({ offset }) => offset,
  );
}

/** Copies, oldest first. A batch that alone exceeds the sample's size is passed over. */
function latestBatches({ log }: Partition): Buffer[] {
  const batches: Buffer[] = [];
  let [offset, sizeBytes] = [log.commitOffset, 0];
  for (let count = 0; count < SAMPLE_BATCHES_MAX && offset > log.state.firstOffset; count++) {
    const batch = log.tail.read(offset - 1, offset, 1)?.chunks[0];
    if (batch === undefined) break;
    offset = batchBaseOffset(batch, 0);
    if (sizeBytes + batch.length > SAMPLE_BYTES_MAX) continue;
    sizeBytes += batch.length;
    batches.unshift(Buffer.from(batch));
  }
  return batches;
}
