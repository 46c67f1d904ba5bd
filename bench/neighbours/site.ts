// What the benchmark's process shares with those of the quiet client and the floods.
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { spawnTethered } from '../../scripts/cluster/child.js';

export const PASSWORD = 'neighbour';
/** The backlog is made of batches of this many records of 1 KB. */
export const BACKLOG = { recordsPerBatch: 64, batchesPerPartition: 2500 };

/** Where one tenant's load goes. */
export interface Site {
  readonly user: string;
  readonly topic: string;
  /** By partition, host:port of its leader. */
  readonly leaders: readonly string[];
}

export interface Helper<Order, Answer> {
  ask(order: Order): Promise<Answer>;
  stop(): void;
}

/** Starts a file that calls `answerOrders`. Orders are given one at a time. */
export function startHelper<Order extends object, Answer>(
  file: URL,
  { prefix = [], nodeFlags = [] }: { prefix?: string[]; nodeFlags?: string[] },
): Helper<Order, Answer> {
  const commandLine = [...prefix, process.execPath, ...nodeFlags, ...process.execArgv, fileURLToPath(file)];
  const child = spawnTethered(commandLine, {}, ['ignore', 'inherit', 'inherit', 'ipc']);
  const ended = new AbortController();
  child.once('exit', () => ended.abort());
  const hear = async () => (await once(child, 'message', { signal: ended.signal }))[0] as Answer;
  const ready = hear();
  ready.catch(() => {});
  return {
    async ask(order) {
      await ready;
      child.send(order);
      return hear();
    },
    stop: () => void child.kill('SIGKILL'),
  };
}

/** A failure ends the process, which fails the order. */
export function answerOrders<Order>(answer: (order: Order) => Promise<object>): void {
  process.on('message', (order) => void answer(order as Order).then((reply) => process.send!(reply)));
  process.send!({});
}
