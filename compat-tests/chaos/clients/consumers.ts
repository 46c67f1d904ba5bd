import { fileURLToPath } from 'node:url';
import { waitFor } from '../../../scripts/cluster/index.js';
import type { Tool } from '../../../scripts/tools/index.js';
import { identify } from '../checkers/records.js';
import { type Library, TOPIC } from './history.js';
import { JsonProcess } from './json-process.js';
import type { ClientParts } from './producers.js';

const MEMBER_COUNT = 2;

/** Sent to a member, which then kills itself at that moment of its next record. It leaves when its input closes. */
export type Death = 'before-effect' | 'after-effect';

interface Place {
  partition: number;
  offset: number;
}

/** Writing the `worked` line is the member's side effect. `clockMs` is the machine's monotonic clock. */
export type ConsumerEvent = Place & ({ event: 'worked'; value: string; clockMs: number } | { event: 'dying' });

const CLOCK_AT_ORIGIN_MS = Number(process.hrtime.bigint()) / 1e6 - performance.now();

/** The members of one library's group. */
export class Group {
  #members: JsonProcess<ConsumerEvent>[] = [];
  #lastWords: Place | undefined;
  #lastWorker: JsonProcess<ConsumerEvent> | undefined;

  constructor(
    readonly library: Library,
    private readonly python: Tool,
    private readonly parts: ClientParts,
  ) {}

  /** Replaces members that have died, as a supervisor would. */
  replenish(): void {
    this.#members = this.#members.filter(({ isRunning }) => isRunning);
    while (this.#members.length < MEMBER_COUNT) this.addMember();
  }

  addMember(): JsonProcess<ConsumerEvent> {
    const { library, python } = this;
    const { addresses, history, log } = this.parts;
    const beside = (name: string) => fileURLToPath(new URL(name, import.meta.url));
    const program =
      library === 'kafkajs'
        ? [process.execPath, '--import', 'tsx', beside('kafkajs-consumer.ts')]
        : [python.command, beside('librdkafka-consumer.py')];
    const member: JsonProcess<ConsumerEvent> = new JsonProcess([...program, addresses.join(), TOPIC, library], {
      env: python.env,
      log,
      onEvent: (event) => {
        if (event.event === 'dying') this.#lastWords = event;
        else {
          const sighting = identify(Buffer.from(event.value, 'latin1'), event.partition, event.offset);
          history.worked.get(library)!.push({ ...sighting, atMs: event.clockMs - CLOCK_AT_ORIGIN_MS });
          this.#lastWorker = member;
        }
      },
    });
    this.#members.push(member);
    return member;
  }

  /** Has a busy member kill itself. Resolves to the record that it had in hand. */
  async killMember(death: Death): Promise<Place> {
    this.#lastWords = this.#lastWorker = undefined;
    const member = await waitFor(`a ${this.library} member to be busy`, () => this.#lastWorker);
    member.send(death);
    return waitFor(`a ${this.library} member to die`, () => !member.isRunning && this.#lastWords);
  }

  async stop(): Promise<void> {
    await Promise.all(this.#members.map((member) => member.kill()));
  }
}
