import { readFile, rm } from 'node:fs/promises';
import { describe, expect, test } from 'vitest';
import { type BrokerNode, waitFor } from '../../scripts/cluster/index.js';
import { ErrorCode } from '../../wire/errors.js';
import { STEADY_LEADERS, uniqueName, useDeployment } from '../support/deployment.js';
import { type Probe, succeeded } from '../support/probe.js';
import { expectIdenticalReplicas } from '../support/replicas.js';
import { batchesIn, fetchFrom, textsIn, type TopicPartition } from '../support/requests.js';
import { batchOf, first, range } from '../support/values.js';
import { filesIn, findStored, flipBit } from './rig/data-files.js';
import { fill, intactOffsets, labelOf, largeText } from './rig/filled-topic.js';
import { expectLog, metric } from './rig/inspect.js';
import { MIB } from './rig/small-disk.js';

/** This many outgrow the memory budget, so the first ones can come only from disk. */
const RECORD_COUNT = 50;
const SMALL = { 'memory.budget.bytes': 8 * MIB, 'log.segment.bytes': MIB };
const DAMAGED_OFFSET = 2;
/** Many times what an election takes. */
const ELECTION_MS = 2000;

async function filledTopic(probe: Probe): Promise<TopicPartition> {
  const to = await probe.createTopic(uniqueName('filled'));
  await fill(probe, to, RECORD_COUNT);
  return to;
}

/** The result waits for the node to name the damaged record in its log. */
async function damageSegment(node: BrokerNode, of: TopicPartition) {
  const place = await waitFor('a segment', () => findStored(node.dataDir, 'segments', labelOf(of, DAMAGED_OFFSET)));
  const named = expectLog(node, 'is damaged', { fromOffset: DAMAGED_OFFSET, toOffset: DAMAGED_OFFSET });
  await flipBit(place);
  return named;
}

/** Kills the node and damages the second of four small records, which only its journal holds. */
async function damageJournal(probe: Probe, node: BrokerNode, to: TopicPartition): Promise<string[]> {
  const texts = range(4).map((offset) => labelOf(to, offset));
  for (const text of texts) {
    await probe.append(to, batchOf([text]));
    await waitFor('the journal to hold a record', () => findStored(node.dataDir, 'journal', text));
  }
  await node.kill();
  await flipBit((await findStored(node.dataDir, 'journal', labelOf(to, 1)))!);
  return texts;
}

async function expectRepair(node: BrokerNode, cause: () => Promise<unknown>): Promise<void> {
  const countBefore = await metric(node, 'quorate_repaired_segments_total');
  await cause();
  await waitFor('the repair', async () => (await metric(node, 'quorate_repaired_segments_total')) > countBefore);
  expect(await metric(node, 'quorate_damaged_segments')).toBe(0);
}

describe('a cluster', () => {
  const SCRUBBING_NODE_ID = 2;
  const deployment = useDeployment(3, {
    perNode: (nodeId) => ({
      settings: { ...SMALL, ...STEADY_LEADERS, ...(nodeId === SCRUBBING_NODE_ID && { 'log.scrub.interval.ms': 200 }) },
    }),
  });
  const topicNotLedBy = (nodeId: number) =>
    waitFor('a topic with another leader', async () => {
      const to = await deployment.probe.createTopic(uniqueName('led'));
      return (await deployment.probe.leader(to)).nodeId !== nodeId && to;
    });

  test('a leader that reads a damaged segment repairs it from a peer, and the consumer gets every record', async () => {
    const { probe } = deployment;
    const to = await topicNotLedBy(SCRUBBING_NODE_ID);
    await fill(probe, to, RECORD_COUNT);
    const leader = deployment.node((await probe.leader(to)).nodeId);

    await expectRepair(leader, async () => {
      const named = await damageSegment(leader, to);
      expect(await intactOffsets(probe, to)).toEqual(range(RECORD_COUNT));
      await named();
    });
    await expectIdenticalReplicas(deployment, to.topic);
  });

  test('the scrub repairs a follower that nobody reads from', async () => {
    const to = await topicNotLedBy(SCRUBBING_NODE_ID);
    await fill(deployment.probe, to, RECORD_COUNT);
    const follower = deployment.node(SCRUBBING_NODE_ID);

    await expectRepair(follower, async () => (await damageSegment(follower, to))());
    await expectIdenticalReplicas(deployment, to.topic);
  });

  test('a node with a damaged journal does not vote until it has rebuilt itself', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('journal'));
    const [damaged, holder, laggard] = deployment.nodes as [BrokerNode, BrokerNode, BrokerNode];
    await laggard.kill();
    const texts = await damageJournal(probe, damaged, to);
    await holder.kill();

    // These two would be a majority, and neither has the acknowledged records.
    for (const node of [damaged, laggard]) node.launch();
    for (const node of [damaged, laggard]) await node.waitForLog('reached a peer');
    expect(damaged.child.tail()).toMatch(/journal is damaged/);
    const elected = waitFor('a leader', () => probe.describePartition(to), ELECTION_MS);
    await expect(elected).rejects.toThrow('gave up');

    await holder.restart();
    expect(await probe.readTexts(to)).toEqual(texts);
    await expectIdenticalReplicas(deployment, to.topic);
    await holder.kill();
    await waitFor('a write to succeed', async () => succeeded(await probe.produce(to, batchOf(['last']))));
    expect(await probe.readTexts(to)).toEqual([...texts, 'last']);
  });
});

describe('a single node', () => {
  const settings: Record<string, number | boolean> = { ...SMALL };
  const deployment = useDeployment(1, { settings });

  test('a deleted index and a damaged one are rebuilt', async () => {
    const { probe } = deployment;
    const node = deployment.node(0);
    const from = await filledTopic(probe);
    // The first read saves whatever index a segment still lacks.
    await node.restart();
    await intactOffsets(probe, from);
    await node.terminate();
    const [deleted = '', damaged = ''] = await filesIn(node.dataDir, 'segments', '.index');
    const readBoth = () => Promise.all([readFile(deleted), readFile(damaged)]);
    const originals = await readBoth();
    await rm(deleted);
    await flipBit({ path: damaged, position: Math.floor(originals[1].length / 2) });

    await node.restart();
    expect(await intactOffsets(probe, from)).toEqual(range(RECORD_COUNT));
    expect(await readBoth()).toEqual(originals);
    expect(await metric(node, 'quorate_damaged_segments')).toBe(0);
  });

  test('damaged offsets are named, refused and kept, and those around them are served', async () => {
    const { probe } = deployment;
    const node = deployment.node(0);
    const from = await filledTopic(probe);
    const named = await damageSegment(node, from);
    const expectOnlyDamageRefused = async () => {
      const { client, endOffset } = await probe.leader(from);
      const read = async (offset: number) => textsIn(batchesIn(succeeded(await fetchFrom(client, from, offset))));
      expect(await read(0)).toEqual(range(DAMAGED_OFFSET).map((offset) => largeText(from, offset)));
      const refused = await fetchFrom(client, from, DAMAGED_OFFSET);
      expect(refused).toMatchObject({ errorCode: ErrorCode.KafkaStorageError, records: Buffer.alloc(0) });
      expect(first(await read(DAMAGED_OFFSET + 1))).toBe(largeText(from, DAMAGED_OFFSET + 1));
      expect(endOffset).toBe(RECORD_COUNT);
      expect(await metric(node, 'quorate_damaged_segments')).toBe(1);
    };

    await expectOnlyDamageRefused();
    await named();
    await node.restart();
    await expectOnlyDamageRefused();
  });

  test('a damaged journal stops it, naming the offsets, until the loss is accepted', async () => {
    const { probe } = deployment;
    const node = deployment.node(0);
    const to = await probe.createTopic(uniqueName('journal'));
    const { topicId } = await probe.describeTopic(to.topic);
    const texts = await damageJournal(probe, node, to);

    node.launch();
    expect(await node.child.exited).toMatchObject({ code: 1 });
    expect(node.child.tail()).toContain(`topic id ${topicId} partition 0 from offset 1`);

    settings['journal.accept.loss'] = true;
    await node.restart();
    expect(await probe.readTexts(to)).toEqual(texts.slice(0, 1));
  });
});
