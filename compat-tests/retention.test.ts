import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { type BrokerNode, waitFor } from '../scripts/cluster/index.js';
import { ErrorCode } from '../wire/errors.js';
import { encodeBatch } from '../wire/records.js';
import { SHAPES, STEADY_LEADERS, uniqueName, useDeployment } from './support/deployment.js';
import { type Probe, succeeded } from './support/probe.js';
import { batchesIn, fetchFrom, listOffset, recordsIn, SpecialTime, type TopicPartition } from './support/requests.js';
import { batchOf, range } from './support/values.js';

const MiB = 1 << 20;
const HOUR_MS = 3_600_000;
const RECORD_BYTES = 100_000;
const SETTINGS = { ...STEADY_LEADERS, 'log.retention.check.interval.ms': 50, 'log.segment.bytes': MiB };

/** One record that shows which offset it belongs at. */
const valueAt = (offset: number) => Buffer.alloc(RECORD_BYTES, `${offset};`);

async function fill(probe: Probe, to: TopicPartition, count: number, ageMs = 0): Promise<void> {
  const endOffset = await probe.endOffset(to);
  for (const index of range(count)) {
    await probe.append(
      to,
      encodeBatch([{ key: null, value: valueAt(endOffset + index), timestampMs: Date.now() - ageMs }]),
    );
  }
}

async function startOffset(probe: Probe, of: TopicPartition): Promise<number> {
  return succeeded(await listOffset((await probe.leader(of)).client, of, SpecialTime.Earliest)).offset;
}

async function segmentBytes({ dataDir }: BrokerNode): Promise<number> {
  const directory = join(dataDir, 'segments');
  const files = await Promise.all(
    (await readdir(directory, { recursive: true })).map((name) => stat(join(directory, name))),
  );
  return files.reduce((sum, file) => sum + file.size, 0);
}

/** Rereads the oldest records, which are the ones about to be deleted, until `work` is done. */
async function readOldestDuring(probe: Probe, from: TopicPartition, work: Promise<unknown>): Promise<void> {
  let isDone = false;
  const client = await probe.connect((await probe.leader(from)).nodeId);
  const read = async () => {
    let recordCount = 0;
    while (!isDone) {
      const offset = await startOffset(probe, from);
      const reply = await fetchFrom(client, from, offset, { maxWaitMs: 50, partitionMaxBytes: 2 * MiB });
      if (reply.errorCode === ErrorCode.OffsetOutOfRange) continue;
      for (const [index, record] of (await recordsIn(batchesIn(succeeded(reply)))).entries()) {
        expect([record.offset, record.value?.equals(valueAt(offset + index))]).toEqual([offset + index, true]);
        recordCount++;
      }
    }
    expect(recordCount).toBeGreaterThan(0);
  };
  await Promise.all([read(), work.finally(() => (isDone = true))]);
}

describe.each(SHAPES)('on $shape', ({ nodeCount }) => {
  const deployment = useDeployment(nodeCount, { settings: SETTINGS });

  test('retention by size frees every disk, keeps the limit, and never trips a reader', async () => {
    const { probe, nodes } = deployment;
    const to = await probe.createTopic(uniqueName('by-size'), 1, { 'retention.bytes': 3 * MiB });
    const keptBytes = async () => (300 - (await startOffset(probe, to))) * RECORD_BYTES;

    await readOldestDuring(
      probe,
      to,
      fill(probe, to, 300).then(() => waitFor('old segments to go', async () => (await keptBytes()) <= 4 * MiB)),
    );

    expect(await keptBytes()).toBeGreaterThan(3 * MiB - RECORD_BYTES);
    expect((await fetchFrom((await probe.leader(to)).client, to, 0)).errorCode).toBe(ErrorCode.OffsetOutOfRange);
    for (const node of nodes)
      await waitFor(`node ${node.nodeId} to free its disk`, async () => (await segmentBytes(node)) < 8 * MiB);
  });

  test('by default, records go after 24 hours and no sooner, and never trip a reader', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('by-time'));
    const age = async () => {
      await fill(probe, to, 100, 25 * HOUR_MS);
      await fill(probe, to, 30, 23 * HOUR_MS);
      // A segment holds ten records, and stays while any of them is young enough.
      await waitFor('old segments to go', async () => (await startOffset(probe, to)) > 90);
    };

    await readOldestDuring(probe, to, age());

    expect(await startOffset(probe, to)).toBeLessThanOrEqual(100);
    expect(await probe.endOffset(to)).toBe(130);
  });

  test('a partition that has expired entirely keeps its offsets, also after kill -9', async () => {
    const { probe, nodes } = deployment;
    const to = await probe.createTopic(uniqueName('expired'), 1, { 'retention.ms': 200 });
    await probe.append(to, batchOf(['a', 'b', 'c']));
    await waitFor('everything to expire', async () => (await startOffset(probe, to)) === 3);

    await Promise.all(nodes.map((node) => node.kill()));
    await Promise.all(nodes.map((node) => node.restart()));

    expect(await probe.produce(to, batchOf(['d']))).toMatchObject({ errorCode: ErrorCode.None, baseOffset: 3 });
  });
});

describe('with a follower away', () => {
  const deployment = useDeployment(3, { settings: SETTINGS });

  test('one that retention has left behind catches up from what remains', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('left-behind'), 1, { 'retention.bytes': MiB });
    await fill(probe, to, 2);
    const leader = deployment.node((await probe.leader(to)).nodeId);
    const absent = deployment.node((leader.nodeId + 1) % 3);
    await absent.kill();
    await fill(probe, to, 50);
    await waitFor('old segments to go', async () => (await startOffset(probe, to)) > 20);

    await absent.restart();
    await probe.waitUntilInSync(to.topic);
    await leader.kill();

    await fill(probe, to, 1);
    const records = await recordsIn(batchesIn(await fetchFrom((await probe.leader(to)).client, to, 50)));
    expect(records.map(({ offset, value }) => value?.equals(valueAt(offset)) && offset)).toEqual([50, 51, 52]);
  });
});
