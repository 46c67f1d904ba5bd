// The checks at the end of a run.
import { setTimeout as sleep } from 'node:timers/promises';
import { COMPLETION_DELAY_MS } from '../../src/coordinator/transactions/machine.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import { decodeBatch } from '../../wire/records.js';
import type { Sighting } from '../support/checkers/history.js';
import { unmatchedLogs } from '../support/checkers/replicas.js';
import { digestStoredLogs } from '../support/stored-logs.js';
import { checkCopies } from './checkers/copies.js';
import type { Tally } from './checkers/counters.js';
import { checkObjects } from './checkers/objects.js';
import { checkCommittedOffsets, checkGenerations, checkLatestOffsets } from './checkers/offsets.js';
import { checkRecords, identify, type Violation } from './checkers/records.js';
import { TOPIC } from './clients/history.js';
import { expectCommitted, expectCopied, readCopiesToEnd, reconcile, untilHealthy } from './settle.js';
import type { Stage } from './stage.js';

/** Ample for a record to reach every follower's disk. */
const SPREAD_MS = 2000;

/** Lets the groups drain the topic, reads it back, and stops the cluster. */
export async function finish(stage: Stage): Promise<Violation[]> {
  const { history, probe } = stage;
  await stage.stopProducing();
  const partitions = await probe.partitionsOf(TOPIC);
  await expectCommitted(stage, await Promise.all(partitions.map((of) => probe.endOffset(of))));
  await expectCopied(stage);
  await reconcile(stage);
  const copies = await readCopiesToEnd(stage);
  await stage.stopClients();

  const stored: Sighting[] = [];
  for (const from of partitions) {
    for (const batch of await probe.readBatches(from)) {
      for (const { value, offset } of await decodeBatch(batch)) stored.push(identify(value, from.partition, offset));
    }
  }
  const worked = new Map([...history.worked].map(([id, done]) => [id, done.toSorted((a, b) => a.atMs - b.atMs)]));
  const { sentCounts, acknowledged } = history;
  return [
    ...(await checkObjects(stage)),
    ...(await compareReplicas(stage)),
    ...checkRecords({ sentCounts, acknowledged, worked, stored }),
    ...checkCopies(stored, copies),
  ];
}

/** Compares the logs that each node would recover after a crash, internal partitions included. */
async function compareReplicas(stage: Stage): Promise<Violation[]> {
  // A coordinator's last record follows its last transaction after a delay, and must not be cut off by the kill.
  await sleep(2 * COMPLETION_DELAY_MS);
  // The canaries never stop, so the kill may catch their latest records on the way to a follower.
  const untilMs = Date.now();
  await sleep(SPREAD_MS);
  await untilHealthy(stage);
  await Promise.all(stage.nodes.map((node) => node.kill()));
  const copies = [];
  for (const node of stage.nodes) copies.push(await digestStoredLogs(node.dataDir, untilMs));
  const [reference = [], ...others] = copies;
  return others.flatMap((logs, at) => {
    const odd = unmatchedLogs(logs, reference);
    return odd.length === 0
      ? []
      : [{ kind: 'replicas differ', detail: `nodes ${at + 1} and 0: ${JSON.stringify(odd)}` }];
  });
}

/** These need no cluster, so they run even if it has failed. */
export function checkObservations({ history, wire }: Stage): Violation[] {
  // No consumer here has a reason to ask for a wrong offset, and this answer would make it start again in silence.
  const outOfRange = errorName(ErrorCode.OffsetOutOfRange);
  const isOutOfRange = [...wire.tallies.values()].some(({ fetchErrors }) => fetchErrors.has(outOfRange));
  return [
    ...history.violations,
    ...(isOutOfRange ? [{ kind: 'consumer reset', detail: `a fetch was answered ${outOfRange}` }] : []),
    ...checkCommittedOffsets(wire.commits, history.committedReadings),
    ...checkGenerations(wire.commits),
    ...checkLatestOffsets(history.latestReadings),
  ];
}

export function summarize({ history, wire }: Stage): string[] {
  const add = (numbers: Iterable<number>) => [...numbers].reduce((sum, value) => sum + value, 0);
  const covered = (figure: (tally: Tally) => number) =>
    `${add([...wire.reconciled.values()].map(figure))} of ${add([...wire.tallies.values()].map(figure))}`;
  const { committed, aborted } = history.transactionCounts;
  const slack = add([...wire.reconciled.values()].map(({ duplicates }) => duplicates.max - duplicates.min));
  return [
    `records       ${add(history.sentCounts.values())} sent, ${history.acknowledged.length} acknowledged`,
    `side effects  ${[...history.worked].map(([groupId, done]) => `${done.length} by ${groupId}`).join(', ')}`,
    `transactions  ${committed} committed, ${aborted} aborted, ${history.copies.length} records read from them`,
    `offsets       ${wire.commits.length} commits, ${history.committedReadings.length + history.latestReadings.length} readings`,
    `reconciled    ${covered(({ produceErrors }) => add(produceErrors.values()))} produce errors, ` +
      `${covered(({ duplicates }) => duplicates.min)} certain duplicates (and ${slack} possible ones), ` +
      `in ${covered(() => 1)} processes`,
  ];
}
