// A client runs transactions numbered from 0. Each writes its number to partitions 0 to 2 of a topic and commits it as
// the offset of partition 0, with the topic's name as group and transactional id. Every third is aborted.
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { expect, onTestFinished } from 'vitest';
import { spawnTethered } from '../../scripts/cluster/child.js';
import { waitFor } from '../../scripts/cluster/index.js';
import type { GroupConsumer, Subscription } from './clients/client.js';
import { type Deployment, uniqueName } from './deployment.js';
import { Transactor } from './transactor.js';
import { batchOf, range } from './values.js';

const BETWEEN_FAULTS = 12;

export interface TransactionRun {
  /** By number: `committed`, `aborted` or `unknown`. */
  readonly outcomes: string[];
  /** Rejects if the client has failed. */
  readonly finished: Promise<void>;
  stop(): void;
}

/** For a program that prints each outcome on a line, and ends when its stdin closes. */
export function spawnTransactionRun(commandLine: string[], env: Record<string, string> | undefined): TransactionRun {
  const child = spawnTethered(commandLine, env);
  onTestFinished(() => void child.kill('SIGKILL'));
  const outcomes: string[] = [];
  let complaints = '';
  child.stderr!.on('data', (chunk: Buffer) => (complaints = (complaints + chunk.toString()).slice(-3000)));
  createInterface({ input: child.stdout! }).on('line', (line) => outcomes.push(line));
  const finished = once(child, 'close').then(([code]) => {
    if (code !== 0 && !child.killed) throw new Error(`the client exited with ${String(code)}:\n${complaints}`);
  });
  return { outcomes, finished, stop: () => void child.stdin!.end() };
}

/** Kills each node in turn, and so each coordinator and leader, while a consumer follows the topic. */
export async function expectAtomicThroughKills(
  { probe, nodes, addresses }: Deployment,
  startRun: (topic: string) => TransactionRun | Promise<TransactionRun>,
  startConsumer: (subscription: Subscription) => Promise<GroupConsumer>,
): Promise<void> {
  const { topic } = await probe.createTopic(uniqueName('atomic'), 3);
  const consumer = await startConsumer({ addresses, topic, groupId: `${topic}-readers` });
  const run = await startRun(topic);
  const { outcomes } = run;
  const progress = async (): Promise<void> => {
    const count = outcomes.length + BETWEEN_FAULTS;
    let hasEnded = false;
    const ended = run.finished.finally(() => (hasEnded = true));
    await Promise.race([ended, waitFor('more transactions', () => hasEnded || outcomes.length >= count)]);
  };
  for (const node of nodes) {
    await progress();
    await node.kill();
    if (nodes.length > 1) await progress();
    await node.restart();
    await probe.waitUntilInSync(topic);
  }
  await progress();
  run.stop();
  await run.finished;

  // Starting another instance waits for the last markers.
  await Transactor.start(probe, 1, topic);
  for (const partition of range(3))
    await waitFor('an append', () => probe.append({ topic, partition }, batchOf(['end'])).then(() => true));
  const seenIn = (partition: number): string[] => {
    // A consumer that rejoins may be given an offset again.
    const messages = consumer.messages.filter((message) => message.partition === partition);
    return [...new Map(messages.map(({ offset, value }) => [offset, String(value)])).values()];
  };
  await waitFor('the consumer', () => range(3).every((partition) => seenIn(partition).includes('end')));
  const seen = range(3).map((partition) =>
    seenIn(partition)
      .filter((text) => text !== 'end')
      .map(Number),
  );
  const expected = outcomes.flatMap((outcome, number) =>
    outcome === 'committed' || (outcome === 'unknown' && seen[0]!.includes(number)) ? [number] : [],
  );
  expect(expected.length).toBeGreaterThan(BETWEEN_FAULTS / 2);
  expect(seen).toEqual([expected, expected, expected]);
  expect(await probe.committedOffset(topic, { topic, partition: 0 })).toBe(expected.at(-1));
}
