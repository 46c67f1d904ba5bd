import { randomBytes, randomInt } from 'node:crypto';
import type { WireClient } from '../../scripts/cluster/wire-client.js';
import { ListOffsets } from '../../wire/generated/list-offsets.js';
import { encodeBatch } from '../../wire/records.js';
import { Admin } from '../driver/admin.js';
import type { System } from '../systems.js';
import { withConnections } from './connections.js';
import { fillPartition } from './produce.js';
import { expectCode, expectEqual, only } from './replies.js';
import { type Effort, type Figure, medianMs } from './timing.js';

const SIZES = [
  { label: '1 MB', recordCount: 1000 },
  { label: '1 GB', recordCount: 1_000_000 },
];
const VALUE_BYTES = 1000;
const RECORDS_PER_BATCH = 200;
const RECORD_INTERVAL_MS = 10;

/** A topic of one partition, whose records are evenly spaced in time. */
interface Timeline {
  name: string;
  leader: WireClient;
  recordCount: number;
  firstMs: number;
}

export function timeSeeks(system: System, effort: Effort): Promise<Figure[]> {
  return withConnections(async (connect) => {
    const admin = new Admin(system.addresses);
    const figures: Figure[] = [];
    for (const { label, recordCount } of SIZES) {
      const { name, leaders } = await admin.createTopic(`timings-seek-${recordCount}`, 1, system.topicSettings);
      const leader = await connect(only('leaders', leaders).address);
      const timeline = { name, leader, recordCount, firstMs: Date.now() - recordCount * RECORD_INTERVAL_MS };
      await fill(timeline);
      figures.push({
        name: `seek by time, ${label}`,
        unit: 'ms',
        value: await medianMs(system, effort, () => seek(timeline)),
      });
      await admin.deleteTopics([name]);
    }
    return figures;
  });
}

function fill({ name, leader, recordCount, firstMs }: Timeline): Promise<void> {
  const value = randomBytes(VALUE_BYTES);
  return fillPartition(leader, name, recordCount, (baseOffset) =>
    encodeBatch(
      Array.from({ length: RECORDS_PER_BATCH }, (_, at) => ({
        key: null,
        value,
        timestampMs: firstMs + (baseOffset + at) * RECORD_INTERVAL_MS,
      })),
    ),
  );
}

async function seek({ name, leader, recordCount, firstMs }: Timeline): Promise<number> {
  const offset = randomInt(recordCount);
  const timestampMs = firstMs + offset * RECORD_INTERVAL_MS;
  const partitions = [{ partitionIndex: 0, timestamp: timestampMs - randomInt(RECORD_INTERVAL_MS) }];
  const startMs = performance.now();
  const reply = await leader.send(ListOffsets, 6, { replicaId: -1, topics: [{ name, partitions }] });
  const elapsedMs = performance.now() - startMs;
  const found = only('partitions', only('topics', reply.topics).partitions);
  expectCode('ListOffsets', found);
  expectEqual('the offset found', found.offset, offset);
  expectEqual('the time found', found.timestamp, timestampMs);
  return elapsedMs;
}
