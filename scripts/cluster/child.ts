import { type ChildProcess, spawn, type StdioOptions } from 'node:child_process';
import { createInterface } from 'node:readline';
import { findOnPath } from '../tools/command.js';
import { waitFor } from './wait.js';

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

const LINES_KEPT_MAX = 20_000;

// The exit hook covers an orderly end everywhere. On Linux the kernel also covers a parent that is killed outright.
const setpriv = findOnPath('setpriv');
const DIE_WITH_PARENT = setpriv === undefined ? [] : [setpriv, '--pdeathsig', 'KILL', '--'];
const running = new Set<ChildProcess>();
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')));

/** Starts a process that does not outlive this one. `env` is added to this process's environment. */
export function spawnTethered(
  commandLine: readonly string[],
  env: Record<string, string | undefined> = {},
  stdio: StdioOptions = 'pipe',
): ChildProcess {
  const [command = '', ...args] = [...DIE_WITH_PARENT, ...commandLine];
  const child = spawn(command, args, { env: { ...process.env, ...env }, stdio });
  running.add(child);
  child.once('close', () => running.delete(child));
  return child;
}

export interface ChildOptions {
  env?: Record<string, string | undefined>;
  onLine?: (line: string) => void;
}

/** One run of a server, with its output captured. */
export class Child {
  /** The latest lines of stdout and stderr. */
  readonly lines: string[] = [];
  readonly exited: Promise<Exit>;
  readonly #process: ChildProcess;
  #exit: Exit | undefined;

  constructor(commandLine: readonly string[], { env, onLine }: ChildOptions = {}) {
    this.#process = spawnTethered(commandLine, env, ['ignore', 'pipe', 'pipe']);
    const keep = (line: string) => {
      if (this.lines.push(line) > LINES_KEPT_MAX) this.lines.splice(0, LINES_KEPT_MAX / 2);
      onLine?.(line);
    };
    for (const input of [this.#process.stdout, this.#process.stderr]) {
      if (input !== null) createInterface({ input }).on('line', keep);
    }
    this.#process.once('error', (error) => keep(String(error)));
    this.exited = new Promise((resolve) => {
      this.#process.once('close', (code, signal) => resolve((this.#exit = { code, signal })));
    });
  }

  get pid(): number {
    if (this.#process.pid === undefined) throw new Error(`the process did not start:\n${this.tail()}`);
    return this.#process.pid;
  }

  /** Undefined while it runs. */
  get exit(): Exit | undefined {
    return this.#exit;
  }

  get isRunning(): boolean {
    return this.#exit === undefined;
  }

  tail(lineCount = 30): string {
    return this.lines.slice(-lineCount).join('\n');
  }

  /** Like `waitFor`, but gives up at once, showing the output, if the process ends first. */
  async waitUntil(description: string, probe: () => boolean | Promise<boolean>): Promise<void> {
    let isMet = false;
    try {
      await waitFor(description, async () => !this.isRunning || (isMet = await probe()));
    } catch (cause) {
      throw new Error(`timed out waiting for ${description}:\n${this.tail()}`, { cause });
    }
    if (!isMet) throw new Error(`exited with ${JSON.stringify(this.#exit)} before ${description}:\n${this.tail()}`);
  }

  signal(signal: NodeJS.Signals): void {
    this.#process.kill(signal);
  }

  /** Sends the signal and waits for the process to end. */
  end(signal: 'SIGKILL' | 'SIGTERM'): Promise<Exit> {
    this.signal(signal);
    this.signal('SIGCONT'); // A frozen process would leave SIGTERM pending.
    return this.exited;
  }
}
