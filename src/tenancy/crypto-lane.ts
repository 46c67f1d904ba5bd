/** Who the work is for. */
export interface Requester {
  /** Hosts take turns, so one that floods delays each of the others by one piece of work. */
  readonly host: string;
  /** Takes the work out of the queue, which therefore never holds more than the open connections asked for. */
  readonly signal?: AbortSignal;
}

type Job = () => Promise<void>;

/** In the order of their turns. No set is empty. */
const waitingByHost = new Map<string, Set<Job>>();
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
    const waiting = waitingByHost.get(host) ?? new Set();
    const job: Job = () => {
      signal?.removeEventListener('abort', withdraw);
      return Promise.resolve().then(work).then(resolve, reject);
    };
    const withdraw = (): void => {
      waiting.delete(job);
      if (waiting.size === 0) waitingByHost.delete(host);
      reject(signal!.reason);
    };
    signal?.addEventListener('abort', withdraw, { once: true });
    waitingByHost.set(host, waiting.add(job));
    if (!isRunning) void runAll();
  });
}

async function runAll(): Promise<void> {
  isRunning = true;
  // A map's iterator also visits what is added meanwhile.
  for (const [host, waiting] of waitingByHost) {
    const [job] = waiting;
    waiting.delete(job!);
    waitingByHost.delete(host);
    if (waiting.size > 0) waitingByHost.set(host, waiting);
    await job!();
  }
  isRunning = false;
}
