import { describe, expect, onTestFinished, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { ErrorCode } from '../wire/errors.js';
import { filesIn } from './chaos/rig/data-files.js';
import { SHAPES, uniqueName, useDeployment } from './support/deployment.js';
import { expectIntact, Ledger } from './support/ledger.js';
import { ignoreClosedConnection, startLibrdkafkaLoad, startWireLoad } from './support/load.js';
import type { Probe } from './support/probe.js';
import { commitOffset, type TopicPartition } from './support/requests.js';
import { range } from './support/values.js';

const MiB = 1 << 20;
const PARTITION_COUNT = 6;
/** Enough that their flushes share packs. */
const MANY_PARTITIONS = 96;
const SMALL = { recordBytes: 1000, recordsPerBatch: 24, batchesInFlight: 4 };
const LARGE = { recordBytes: 64 * 1024, recordsPerBatch: 8, batchesInFlight: 1 };

// With the smallest memory budget and segments, these amounts put the kills before, between and during checkpoints
// and segment rolls, and one of them just after a recovery.
const SETTINGS = { 'memory.budget.bytes': 8 * MiB, 'log.segment.bytes': 4 * MiB };
const MIB_BEFORE_EACH_KILL = [1, 17, 0.1, 33, 7, 16, 3];

/** Commits ever higher offsets, one at a time. */
function startCommitting(probe: Probe, groupId: string, of: TopicPartition) {
  const state = { sentOffset: 0, acknowledgedOffset: 0, isStopping: false };
  const finished = (async () => {
    while (!state.isStopping) {
      const { client } = await probe.coordinator(groupId);
      const errorCode = await commitOffset(client, groupId, of, ++state.sentOffset).catch(ignoreClosedConnection);
      if (errorCode === ErrorCode.None) state.acknowledgedOffset = state.sentOffset;
    }
  })();
  const stop = () => {
    state.isStopping = true;
    return finished;
  };
  onTestFinished(stop);
  return { state, stop };
}

describe.each(SHAPES)('on $shape', ({ nodeCount }) => {
  const deployment = useDeployment(nodeCount, { settings: SETTINGS });

  test('every acknowledged record and committed offset survives repeated kill -9 of everything under load', async () => {
    const { addresses, nodes, probe } = deployment;
    const to = await probe.createTopic(uniqueName('crash'), PARTITION_COUNT);
    const ledger = new Ledger(to.topic);
    const loads = [
      await startLibrdkafkaLoad(addresses, ledger),
      // Partition 0 gets both sizes, so its log interleaves the journal's path and the direct one.
      startWireLoad(probe, ledger, { writer: 'large', partition: 0, ...LARGE }),
      ...range(PARTITION_COUNT).map((partition) =>
        startWireLoad(probe, ledger, { writer: `small-${partition}`, partition, ...SMALL }),
      ),
    ];
    const lastCommits: { groupId: string; acknowledgedOffset: number; sentOffset: number }[] = [];

    for (const amountMiB of MIB_BEFORE_EACH_KILL) {
      // A group for each round, or a later commit would hide the loss of an earlier one.
      const groupId = uniqueName('crash-group');
      const committer = startCommitting(probe, groupId, to);
      const targetBytes = ledger.acknowledgedBytes + amountMiB * MiB;
      await waitFor('load', () => ledger.acknowledgedBytes >= targetBytes && committer.state.acknowledgedOffset > 0);

      const killed = Promise.all(nodes.map((node) => node.kill()));
      const committerStopped = committer.stop();
      await killed;
      await Promise.all(nodes.map((node) => node.restart()));
      await committerStopped;
      lastCommits.push({ groupId, ...committer.state });

      for (const { groupId: id, acknowledgedOffset, sentOffset } of lastCommits) {
        const offset = await probe.committedOffset(id, to);
        expect(offset, id).toBeGreaterThanOrEqual(acknowledgedOffset);
        expect(offset, id).toBeLessThanOrEqual(sentOffset);
      }
    }

    await Promise.all(loads.map((load) => load.progress(1).then(() => load.stop())));
    await expectIntact(ledger, probe);
  });

  test('records in packs, and those being moved out of them, survive kill -9 too', async () => {
    const { nodes, probe } = deployment;
    const { topic } = await probe.createTopic(uniqueName('packed'), MANY_PARTITIONS);
    const ledger = new Ledger(topic);
    const shape = { recordBytes: 4000, recordsPerBatch: 2, batchesInFlight: 1 };
    const loads = range(MANY_PARTITIONS).map((partition) =>
      startWireLoad(probe, ledger, { writer: `packed-${partition}`, partition, ...shape }),
    );
    const hasPacks = async () => (await filesIn(nodes[0]!.dataDir, 'segments', '.pack')).length > 0;

    for (const amountMiB of [20, 7, 13]) {
      const targetBytes = ledger.acknowledgedBytes + amountMiB * MiB;
      await waitFor('packs', async () => ledger.acknowledgedBytes >= targetBytes && (await hasPacks()));
      await Promise.all(nodes.map((node) => node.kill()));
      await Promise.all(nodes.map((node) => node.restart()));
    }

    await Promise.all(loads.map((load) => load.progress(1).then(() => load.stop())));
    await expectIntact(ledger, probe);
  });
});
