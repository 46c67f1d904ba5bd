// A consume-transform-produce application in librdkafka, and a `read_committed` consumer of what it writes.
import { fileURLToPath } from 'node:url';
import { waitFor } from '../../../scripts/cluster/index.js';
import type { Tool } from '../../../scripts/tools/index.js';
import { range } from '../../support/values.js';
import { identify } from '../checkers/records.js';
import type { ConsumerEvent } from './consumers.js';
import { COPIER_GROUP, COPY_TOPIC, TOPIC } from './history.js';
import { JsonProcess } from './json-process.js';
import type { ClientParts } from './producers.js';

const COPIER_COUNT = 2;

/** One for each transaction. Any line of input makes a copier kill itself just before its next commit. */
type CopierEvent = 'committed' | 'aborted' | 'dying';

export class Copiers {
  readonly #copiers: JsonProcess<CopierEvent>[] = [];
  #reader: JsonProcess<ConsumerEvent> | undefined;
  #lastWorker: JsonProcess<CopierEvent> | undefined;

  constructor(
    private readonly python: Tool,
    private readonly parts: ClientParts,
  ) {}

  /** A copier that has died is replaced by one with its transactional id. */
  replenish(): void {
    const { history } = this.parts;
    for (const slot of range(COPIER_COUNT)) {
      if (this.#copiers[slot]?.isRunning) continue;
      const copier: JsonProcess<CopierEvent> = this.#run(
        ['librdkafka-copier.py', TOPIC, COPY_TOPIC, COPIER_GROUP, `copier-${slot}`],
        (event) => {
          history.transactionCounts[event]++;
          this.#lastWorker = copier;
        },
      );
      this.#copiers[slot] = copier;
    }
    this.#reader ??= this.#run<ConsumerEvent>(['librdkafka-consumer.py', COPY_TOPIC, 'copy-reader'], (event) => {
      if (event.event !== 'worked') return;
      history.copies.push(identify(Buffer.from(event.value, 'latin1'), event.partition, event.offset));
    });
  }

  /** Resolves once a copier has died with its records and offsets sent, and its transaction open. */
  async killOne(): Promise<void> {
    const { transactionCounts } = this.parts.history;
    const deathCount = transactionCounts.dying;
    this.#lastWorker = undefined;
    const copier = await waitFor('a copier to be busy', () => this.#lastWorker);
    copier.send('die');
    await waitFor('a copier to die in a transaction', () => !copier.isRunning && transactionCounts.dying > deathCount);
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#copiers.map((copier) => copier.kill()), this.#reader?.kill()]);
  }

  #run<Event>([script, ...rest]: [string, ...string[]], onEvent: (event: Event) => void): JsonProcess<Event> {
    const { addresses, log } = this.parts;
    const { command, env } = this.python;
    const path = fileURLToPath(new URL(script, import.meta.url));
    return new JsonProcess([command, path, addresses.join(), ...rest], { env, log, onEvent });
  }
}
