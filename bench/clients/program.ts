import type { ChildProcess } from 'node:child_process';
import { createInterface } from 'node:readline';
import { spawnTethered } from '../../scripts/cluster/child.js';
import { FILLER, KEYS } from './ledger.js';
import type { Library } from './libraries.js';
import type { Role, Setup } from './protocol.js';

const REPLY_TIMEOUT_MS = 120_000;
const STDERR_CHARACTERS_KEPT = 4000;

/** A running producer or consumer, spoken to as protocol.ts describes. */
export class Program<Order, Reply> {
  readonly #name: string;
  readonly #process: ChildProcess;
  readonly #replies: AsyncIterator<string>;
  readonly #closed: Promise<void>;
  readonly #setup: Setup;
  #stderr = '';

  constructor({ name, commandLine, env, settings }: Library, role: Role, topics: Setup['topics']) {
    this.#name = `the ${name} ${role}`;
    this.#setup = { role, topics, settings: settings[role], keys: KEYS, fillerBase64: FILLER.toString('base64') };
    this.#process = spawnTethered(commandLine, env);
    const keep = (text: Buffer | Error) => {
      this.#stderr = `${this.#stderr}${text.toString()}`.slice(-STDERR_CHARACTERS_KEPT);
    };
    this.#process.on('error', keep);
    this.#process.stdin!.on('error', keep);
    this.#process.stderr!.on('data', keep);
    this.#replies = createInterface({ input: this.#process.stdout! })[Symbol.asyncIterator]();
    this.#closed = new Promise((resolve) => this.#process.once('close', () => resolve()));
  }

  get pid(): number {
    return this.#process.pid!;
  }

  async connect(): Promise<void> {
    await this.#exchange(this.#setup);
  }

  async ask(order: Order): Promise<Reply> {
    return JSON.parse(await this.#exchange(order)) as Reply;
  }

  /** Lets a consumer leave its group, which would otherwise outlive the topic. */
  async close(): Promise<void> {
    this.#process.stdin!.end();
    await this.#killIfLate(this.#closed);
    if (this.#process.exitCode !== 0) throw this.#failure();
  }

  kill(): void {
    this.#process.kill('SIGKILL');
  }

  async #exchange(message: Setup | Order): Promise<string> {
    this.#process.stdin!.write(`${JSON.stringify(message)}\n`);
    const reply = await this.#killIfLate(this.#replies.next());
    if (!reply.done) return reply.value;
    await this.#closed;
    throw this.#failure();
  }

  #killIfLate<T>(work: Promise<T>): Promise<T> {
    const timer = setTimeout(() => this.kill(), REPLY_TIMEOUT_MS);
    return work.finally(() => clearTimeout(timer));
  }

  #failure(): Error {
    const { killed, exitCode, signalCode } = this.#process;
    const outcome = killed ? `gave no answer in ${REPLY_TIMEOUT_MS} ms` : `ended with ${exitCode ?? signalCode}`;
    return new Error(`${this.#name} ${outcome}:\n${this.#stderr}`);
  }
}
