import assert from 'node:assert/strict';
import { waitFor } from '../../../scripts/cluster/index.js';
import { valueOf } from '../checkers/records.js';
import { MarkedRecord } from '../clients/marked-record.js';
import { findStored, flipBit } from '../rig/data-files.js';
import { logEntries, metric } from '../rig/inspect.js';
import { untilHealthy } from '../settle.js';
import type { Fault, Stage } from '../stage.js';
import { expectRebuilt } from './nodes.js';

/** A checkpoint can overtake the chosen frame and make its damage harmless, but hardly three times in a row. */
const JOURNAL_ATTEMPTS_MAX = 3;
const SEGMENT_WAIT_MS = 120_000;

async function flipInSegment(stage: Stage): Promise<string> {
  const { dice, history } = stage;
  const node = dice.pick(stage.nodes);
  const findFlushed = async () => {
    const record = dice.pick(history.acknowledged);
    const value = valueOf(record.writer, record.sequence);
    const found = await findStored(node.dataDir, 'segments', value);
    return found && { record, place: { ...found, position: found.position + dice.below(value.length) } };
  };
  const { record, place } = await waitFor('a record to reach a segment', findFlushed, SEGMENT_WAIT_MS);
  const repairedCount = await metric(node, 'quorate_repaired_segments_total');
  await flipBit(place, dice.below(8));
  await waitFor('the repair', async () => (await metric(node, 'quorate_repaired_segments_total')) > repairedCount);
  assert.equal(await metric(node, 'quorate_damaged_segments'), 0);
  return `node ${node.nodeId} found and repaired a bit at offset ${record.offset} of partition ${record.partition}`;
}

async function flipInJournal(stage: Stage): Promise<string> {
  const { partition } = await stage.pickLeader();
  const node = stage.dice.pick(stage.nodes);
  const writeToJournal = async () => {
    const record = await MarkedRecord.prepare(stage, partition, node);
    await record.deliver(stage.nodes);
    return waitFor('the record to be in the journal', () => findStored(node.dataDir, 'journal', record.value));
  };
  for (let attempt = 0; attempt < JOURNAL_ATTEMPTS_MAX; attempt++) {
    const place = await writeToJournal();
    // Later frames record that the first was durable, so that it cannot pass for a torn tail.
    await writeToJournal();
    await writeToJournal();
    await node.kill();
    await flipBit(place, stage.dice.below(8));
    await node.restart();
    if (logEntries(node).some(({ msg }) => String(msg).includes('.journal is damaged'))) {
      return `node ${node.nodeId} found a flipped bit, ${await expectRebuilt(stage, node)}`;
    }
    await untilHealthy(stage);
  }
  throw new Error(`node ${node.nodeId} did not notice the damage to its journal`);
}

export const DAMAGE_FAULTS: readonly Fault[] = [
  { name: 'segment-bit-flipped', run: flipInSegment },
  { name: 'journal-bit-flipped', run: flipInJournal },
];
