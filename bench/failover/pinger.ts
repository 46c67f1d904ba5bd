import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { JsonProcess } from '../../compat-tests/chaos/clients/json-process.js';
import { ensureLibrdkafkaPython } from '../../scripts/tools/index.js';

const POLL_MS = 100;

/** librdkafka spreads a 50 ms backoff and a 1 s timeout over all these settings. */
const CLIENT_SETTINGS = {
  'enable.idempotence': true,
  'linger.ms': 0,
  'retry.backoff.ms': 50,
  'retry.backoff.max.ms': 50,
  'reconnect.backoff.ms': 50,
  'reconnect.backoff.max.ms': 50,
  'topic.metadata.refresh.fast.interval.ms': 50,
  'request.timeout.ms': 1000,
  'socket.timeout.ms': 1000,
  'socket.connection.setup.timeout.ms': 1000,
  'api.version.request.timeout.ms': 1000,
};

export interface Gaps {
  longestGapMs: number;
  /** The longest that has not ended yet. */
  openGapMs: number;
  /** Partitions with no acknowledgement for a record sent since the mark. */
  unprovenCount: number;
  /** Records that the client gave up on, by error. */
  errors: Record<string, number>;
}

export interface PingerOptions {
  addresses: readonly string[];
  partitions: readonly (readonly [topic: string, partition: number])[];
  /** From an acknowledgement to that partition's next record. Every gap includes it. */
  paceMs: number;
  log: (line: string) => void;
}

/** The client whose acknowledgements are timed. They are timed in its process, away from this one's proxies. */
export class Pinger {
  readonly #process: JsonProcess<Gaps>;
  #answer: ((gaps: Gaps) => void) | undefined;

  static async start(options: PingerOptions): Promise<Pinger> {
    const { command, env } = await ensureLibrdkafkaPython();
    const script = fileURLToPath(new URL('pinger.py', import.meta.url));
    const config = { ...CLIENT_SETTINGS, 'bootstrap.servers': options.addresses.join() };
    const args = [config, options.partitions, options.paceMs].map((value) => JSON.stringify(value));
    return new Pinger([command, script, ...args], env, options.log);
  }

  private constructor(commandLine: string[], env: Record<string, string>, log: PingerOptions['log']) {
    this.#process = new JsonProcess(commandLine, { env, log, onEvent: (gaps) => this.#answer?.(gaps) });
  }

  /** Resolves to the gaps since the last mark, and starts afresh. */
  mark(): Promise<Gaps> {
    return this.#ask('mark');
  }

  /** Marks, and waits until every partition has taken a new record. Resolves to the gaps that span both. */
  async untilWritable(limitMs: number): Promise<Gaps> {
    const deadlineMs = performance.now() + limitMs;
    const before = await this.mark();
    for (;;) {
      await sleep(POLL_MS);
      const gaps = await this.#ask('look');
      if (gaps.unprovenCount === 0 || performance.now() > deadlineMs) {
        return { ...gaps, longestGapMs: Math.max(before.longestGapMs, gaps.longestGapMs) };
      }
    }
  }

  stop(): Promise<void> {
    return this.#process.kill();
  }

  async #ask(order: 'mark' | 'look'): Promise<Gaps> {
    const answered = new Promise<Gaps>((resolve) => (this.#answer = resolve));
    this.#process.send(order);
    const gaps = await Promise.race([answered, this.#process.exited]);
    if (gaps === undefined) throw new Error('the librdkafka client has exited; --verbose shows why');
    return gaps;
  }
}
