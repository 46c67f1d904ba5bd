import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startNode, waitFor } from '../../scripts/cluster/index.js';
import { ErrorCode } from '../../wire/errors.js';
import { CreateTopics } from '../../wire/generated/create-topics.js';
import { DeleteTopics } from '../../wire/generated/delete-topics.js';
import { QUICK_GROUPS } from '../support/deployment.js';
import { Member } from '../support/member.js';
import { Probe, succeeded } from '../support/probe.js';
import { batchOf, bulkOf, first, range } from '../support/values.js';
import { fill, intactOffsets, largeText } from './rig/filled-topic.js';
import { metric } from './rig/inspect.js';
import { MIB, SmallDisk } from './rig/small-disk.js';

const RESERVE_BYTES = 16 * MIB;
const KEPT_COUNT = 5;

async function useSmallNode() {
  const disk = await SmallDisk.mount(6 * RESERVE_BYTES);
  const settings = { ...QUICK_GROUPS, 'memory.budget.bytes': 8 * MIB, 'disk.reserve.bytes': RESERVE_BYTES };
  const node = await startNode({ dataDir: disk.dataDir, settings });
  const probe = new Probe([node.address]);
  onTestFinished(async () => {
    probe.close();
    await node.stop();
    await disk.unmount();
  });
  const kept = await probe.createTopic('kept');
  await fill(probe, kept, KEPT_COUNT);
  const writeKept = () => probe.produce(kept, batchOf([largeText(kept, KEPT_COUNT)]));

  return {
    disk,
    node,
    probe,
    watermark: () => metric(node, 'quorate_disk_watermark'),
    async create(name: string) {
      const topics = [{ name, numPartitions: 1, replicationFactor: -1 }];
      return first((await (await probe.anyClient()).send(CreateTopics, 7, { topics, timeoutMs: 5000 })).topics);
    },
    async remove(name: string) {
      const reply = await (await probe.anyClient()).send(DeleteTopics, 5, { topicNames: [name], timeoutMs: 30_000 });
      succeeded(first(reply.responses));
    },
    async expectOnlyWritesRefused(offset: number) {
      expect(await writeKept()).toMatchObject({ errorCode: ErrorCode.KafkaStorageError, baseOffset: -1 });
      expect(await intactOffsets(probe, kept)).toEqual(range(KEPT_COUNT));
      const member = await (await Member.connect(probe, `group-${offset}`)).settleAlone();
      expect(await member.commit(kept, offset)).toBe(ErrorCode.None);
      expect(await probe.committedOffset(`group-${offset}`, kept)).toBe(offset);
    },
    async expectWritesToResume() {
      await waitFor('writes to resume', async () => succeeded(await writeKept()));
      expect(await probe.endOffset(kept)).toBe(KEPT_COUNT + 1);
      expect(await intactOffsets(probe, kept)).toEqual(range(KEPT_COUNT + 1));
    },
  };
}

test('its own data takes a node through the watermarks in order, and a deletion brings it back', async () => {
  const small = await useSmallNode();
  const { probe, node, disk } = small;
  const bulk = await probe.createTopic('bulk');
  const write = async () => (await probe.produce(bulk, bulkOf(MIB / 2))).errorCode;

  const seen = new Set([await small.watermark()]);
  let errorCode = await write();
  for (; errorCode === ErrorCode.None; errorCode = await write()) {
    const watermark = await small.watermark();
    if (watermark === 1 && !seen.has(1)) {
      const refused = await small.create('too-late');
      expect(refused.errorCode).not.toBe(ErrorCode.None);
      expect(refused.errorMessage).toMatch(/disk/);
    }
    seen.add(watermark);
  }
  // A measurement between the last look and the refused write can be what reached the last watermark.
  seen.add(await small.watermark());
  expect([...seen]).toEqual([0, 1, 2, 3]);
  expect(errorCode).toBe(ErrorCode.KafkaStorageError);
  expect(await disk.freeBytes()).toBeGreaterThan(0);

  await small.expectOnlyWritesRefused(1);
  await node.restart();
  await small.expectOnlyWritesRefused(2);
  await small.remove('bulk');
  await small.expectWritesToResume();
  await waitFor('a topic to be created', async () => succeeded(await small.create('in-time')));
});

test('a node outlives a foreign file that takes the last block, and can restart beside it', async () => {
  const small = await useSmallNode();
  const { probe, node, disk } = small;
  await probe.createTopic('unwanted');
  await waitFor('the ballast', async () => (await stat(join(disk.dataDir, 'reserve'))).size >= RESERVE_BYTES);

  await disk.leaveFree(0);
  expect(await disk.freeBytes()).toBe(0);
  await waitFor('the last watermark', async () => (await small.watermark()) === 3);
  await node.restart();
  await small.expectOnlyWritesRefused(1);
  await small.remove('unwanted');
  expect(await node.terminate()).toMatchObject({ code: 0 });
  await node.restart();
  await small.expectOnlyWritesRefused(2);

  await disk.removeForeignFile();
  await small.expectWritesToResume();
});
