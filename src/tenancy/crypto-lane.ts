import { HostQueue } from '../platform/host-queue.js';

/** Who the work is for. */
export interface Requester {
  /** Hosts take turns, so one that floods delays each of the others by one piece of work. */
  readonly host: string;
  /** Takes the work out of the queue, which therefore never holds more than the open connections asked for. */
  readonly signal?: AbortSignal;
}

type Job = () => Promise<void>;

const waiting = new HostQueue<Job>();
let isRunning = false;

/**
 * Runs slow cryptography one piece at a time. Node does it on the process's four pool threads, which also write the
 * journal, so a storm of logins must never hold more than one of them.
 */
export function inCryptoLane<Result>(
  work: () => Promise<Result>,
  { host, signal }: Requester = { host: '' },
): Promise<Result> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const job: Job = () => {
      signal?.removeEventListener('abort', withdraw);
      return Promise.resolve().then(work).then(resolve, reject);
    };
    const withdraw = (): void => {
      waiting.delete(host, job);
      reject(signal!.reason);
    };
    signal?.addEventListener('abort', withdraw, { once: true });
    waiting.add(host, job);
    if (!isRunning) void runAll();
  });
}

async function runAll(): Promise<void> {
  isRunning = true;
  for (let job = waiting.take(); job !== undefined; job = waiting.take()) await job();
  isRunning = false;
}
