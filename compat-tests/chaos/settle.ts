// What is demanded after every fault has healed.
import assert from 'node:assert/strict';
import { waitFor } from '../../scripts/cluster/index.js';
import { Produce } from '../../wire/generated/produce.js';
import { encodeBatch } from '../../wire/records.js';
import { scrape } from '../support/metrics.js';
import type { Sighting } from '../support/checkers/history.js';
import { range } from '../support/values.js';
import { checkCounters } from './checkers/counters.js';
import { valueOf } from './checkers/records.js';
import { COPIER_GROUP, COPY_TOPIC, LIBRARIES, PARTITION_COUNT, TOPIC } from './clients/history.js';
import { metadataOf } from './rig/call.js';
import { metric } from './rig/inspect.js';
import type { Stage } from './stage.js';

const RECOVERY_MS_MAX = 90_000;
const CLOSING_WRITER = 'closing';

export async function settle(stage: Stage): Promise<void> {
  for (const clients of [...stage.groups, stage.copiers]) clients.replenish();
  await untilHealthy(stage);
  await expectProgress(stage);
  await expectCopied(stage);
  await reconcile(stage);
}

/** A node that stops by itself ends the wait at once. `probe` throws to say what is still missing. */
async function demand(stage: Stage, description: string, probe: () => void | Promise<void>): Promise<void> {
  const stopped = () => stage.nodes.find((node) => !node.isRunning);
  const isOver = async () => {
    if (stopped() === undefined) await probe();
    return true;
  };
  await waitFor(description, isOver, RECOVERY_MS_MAX);
  const node = stopped();
  assert(node === undefined, `node ${node?.nodeId} stopped by itself:\n${node?.child.tail(5)}`);
}

/** Every node sees every replica in sync, and every partition back with its preferred leader. */
export function untilHealthy(stage: Stage): Promise<void> {
  return demand(stage, 'the cluster to be whole', async () => {
    for (const node of stage.nodes) {
      for (const { name, partitions } of (await metadataOf(node.address)).topics) {
        for (const { partitionIndex, leaderId, replicaNodes, isrNodes } of partitions) {
          const view = `node ${node.nodeId} sees ${name}/${partitionIndex} led by ${leaderId}, in sync on ${isrNodes.join()}`;
          assert(isrNodes.length === stage.nodes.length && leaderId === replicaNodes[0], view);
        }
      }
    }
    for (const node of stage.nodes) {
      assert.equal(await metric(node, 'quorate_under_replicated_partitions'), 0, `node ${node.nodeId} has laggards`);
    }
  });
}

/** Both kinds of producer get a write into every partition, and both groups commit everything up to those writes. */
export async function expectProgress(stage: Stage): Promise<void> {
  const { acknowledged } = stage.history;
  const fromIndex = acknowledged.length;
  const offsets = range(PARTITION_COUNT).map(() => 0);
  await demand(stage, 'the producers to make progress', () => {
    const recent = acknowledged.slice(fromIndex);
    for (const partition of range(PARTITION_COUNT)) {
      for (const library of LIBRARIES) {
        const written = recent.find((record) => record.partition === partition && record.writer.startsWith(library));
        assert(written !== undefined, `${library} has written nothing to partition ${partition}`);
        offsets[partition] = written.offset + 1;
      }
    }
  });
  await expectCommitted(stage, offsets);
}

/** The copiers' transactions commit offsets past everything that the topic holds now. */
export async function expectCopied(stage: Stage): Promise<void> {
  const { copiers, probe } = stage;
  const offsets = await Promise.all(
    range(PARTITION_COUNT).map((partition) => probe.endOffset({ topic: TOPIC, partition })),
  );
  await demand(stage, 'the copiers to make progress', async () => {
    copiers.replenish();
    for (const [partition, offset] of offsets.entries()) {
      const committed = await probe.committedOffset(COPIER_GROUP, { topic: TOPIC, partition });
      assert(committed >= offset, `the copiers are at ${committed} of ${TOPIC}/${partition}`);
    }
  });
}

/**
 * Ends each partition of the copy with a plain record, which the consumer reaches only if no transaction hangs.
 * It goes around the tap, so counters cannot be compared afterwards.
 */
export async function readCopiesToEnd(stage: Stage): Promise<Sighting[]> {
  const { copies } = stage.history;
  for (const partition of range(PARTITION_COUNT)) {
    const record = { key: null, value: valueOf(CLOSING_WRITER, partition), timestampMs: Date.now() };
    await stage.probe.append({ topic: COPY_TOPIC, partition }, encodeBatch([record]));
  }
  await demand(stage, 'every transaction to end', () => {
    const closed = new Set(copies.filter(({ writer }) => writer === CLOSING_WRITER).map(({ partition }) => partition));
    assert.equal(closed.size, PARTITION_COUNT, `the consumer has reached the end of ${closed.size} partitions`);
  });
  return copies.filter(({ writer }) => writer !== CLOSING_WRITER);
}

export function expectCommitted(stage: Stage, offsets: readonly number[]): Promise<void> {
  const fromIndex = stage.history.committedReadings.length;
  return demand(stage, 'the groups to make progress', () => {
    for (const group of stage.groups) group.replenish();
    const recent = stage.history.committedReadings.slice(fromIndex);
    for (const library of LIBRARIES) {
      for (const [partition, offset] of offsets.entries()) {
        const reading = recent.findLast((seen) => seen.groupId === library && seen.partition === partition);
        assert((reading?.offset ?? -1) >= offset, `${library} is at ${reading?.offset} of ${TOPIC}/${partition}`);
      }
    }
  });
}

/** Holds produces back for a moment, so that the counters and the replies describe the same requests. */
export async function reconcile({ tap, wire, nodes, history }: Stage): Promise<void> {
  let release = () => {};
  const released = new Promise<void>((resolve) => (release = resolve));
  tap.delay = ({ apiKey }) => (apiKey === Produce.key ? released : undefined);
  try {
    await waitFor('every produce to be answered', () => !tap.hasUnansweredProduce);
    for (const node of nodes) {
      const tally = structuredClone(wire.tallyOf(node.nodeId));
      for (const { kind, detail } of checkCounters(tally, await scrape(node))) {
        history.violated(kind, `node ${node.nodeId}, ${detail}`);
      }
      wire.reconciled.set(node.child, tally);
    }
  } finally {
    tap.delay = undefined;
    release();
  }
}
