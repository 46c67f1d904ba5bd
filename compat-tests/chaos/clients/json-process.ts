import type { ChildProcess } from 'node:child_process';
import { createInterface } from 'node:readline';
import { spawnTethered } from '../../../scripts/cluster/index.js';

export interface JsonProcessOptions<Event> {
  env?: Record<string, string>;
  onEvent: (event: Event) => void;
  /** Gets each line of stderr. */
  log: (line: string) => void;
}

/** A client in a process of its own, which takes and gives one JSON value on each line. */
export class JsonProcess<Event> {
  readonly exited: Promise<void>;
  isRunning = true;
  readonly #child: ChildProcess;

  constructor(commandLine: readonly string[], { env, onEvent, log }: JsonProcessOptions<Event>) {
    const child = (this.#child = spawnTethered(commandLine, env));
    createInterface({ input: child.stdout! }).on('line', (line) => onEvent(JSON.parse(line) as Event));
    createInterface({ input: child.stderr! }).on('line', log);
    child.stdin!.on('error', (error) => log(String(error)));
    this.exited = new Promise((resolve) => {
      child.once('close', () => {
        this.isRunning = false;
        resolve();
      });
    });
  }

  send(value: unknown): void {
    this.#child.stdin!.write(`${JSON.stringify(value)}\n`);
  }

  /** Closes its input, at which it finishes its work and exits. */
  finish(): Promise<void> {
    this.#child.stdin!.end();
    return this.exited;
  }

  kill(): Promise<void> {
    this.#child.kill('SIGKILL');
    return this.exited;
  }
}
