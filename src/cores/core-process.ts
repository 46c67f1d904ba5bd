import { type ChildProcess, fork } from 'node:child_process';
import { Latch } from '../platform/latch.js';
import type { RenderedFamily } from '../telemetry/exposition.js';
import type { FromCore, StoreNews, StoreRequest, ToCore } from './messages.js';

/** scripts/bundle.ts puts `main.ts` beside every chunk under this name. */
const ENTRY = new URL('./core.js', import.meta.url);
/** Longer than all the deadlines of a node's departure together. */
const STOP_MS_MAX = 20_000;
const SCRAPE_MS_MAX = 5000;

export interface CoreProcessParts {
  /** For messages. */
  readonly name: string;
  readonly serveStore: (request: StoreRequest, tell: (news: StoreNews) => void) => void;
  readonly fail: (error: Error) => void;
}

/** The first core's handle on a further one. */
export class CoreProcess {
  readonly joined = new Latch();
  readonly ready = new Latch();
  private readonly ended = new Latch();
  private readonly child: ChildProcess;
  private scraped: Latch<readonly RenderedFamily[]> | undefined;
  private failure: Error | undefined;
  private isStopping = false;

  constructor(private readonly parts: CoreProcessParts) {
    // The flags of a program that embeds the broker, such as --inspect or --test, are not meant for its cores.
    this.child = fork(ENTRY, {
      execArgv: [],
      serialization: 'advanced',
      stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    });
    this.child.on('message', (message) => this.receive(message as FromCore));
    this.child.on('error', (error) => {
      this.fail(`its process cannot be run: ${error.message}`);
      this.ended.open();
    });
    // Unlike 'exit', this comes after the process's last message.
    this.child.on('close', (code, signal) => {
      if (!this.isStopping || code !== 0) this.fail(`its process ended with ${signal ?? `status ${code}`}`);
      this.scraped?.open([]);
      this.ended.open();
    });
  }

  send(message: ToCore): void {
    // A message is lost only with the process, whose end is reported.
    if (this.child.connected) this.child.send(message, () => {});
  }

  /** Empty if the core does not answer in time, so that one that hangs does not hide the others. */
  async scrape(core: number): Promise<readonly RenderedFamily[]> {
    if (!this.child.connected) return [];
    const scraped = (this.scraped = new Latch());
    const timer = setTimeout(() => scraped.open([]), SCRAPE_MS_MAX).unref();
    this.send({ kind: 'scrape', core });
    return scraped.opened.finally(() => clearTimeout(timer));
  }

  /** Resolves once the process is gone, to what went wrong on the way. An earlier failure has been reported. */
  async stop(): Promise<Error | undefined> {
    const hadFailed = this.failure !== undefined;
    this.isStopping = true;
    this.send({ kind: 'stop' });
    const timer = setTimeout(() => {
      this.fail(`it did not stop within ${STOP_MS_MAX} ms`);
      this.child.kill('SIGKILL');
    }, STOP_MS_MAX);
    await this.ended.opened;
    clearTimeout(timer);
    return hadFailed ? undefined : this.failure;
  }

  private receive(message: FromCore): void {
    if (message.kind === 'joined') this.joined.open();
    else if (message.kind === 'ready') this.ready.open();
    else if (message.kind === 'failed') this.fail(message.message);
    else if (message.kind === 'metrics') this.scraped?.open(message.families);
    else this.parts.serveStore(message.request, (news) => this.send({ kind: 'store', news }));
  }

  private fail(reason: string): void {
    this.failure ??= new Error(`${this.parts.name} failed: ${reason}`);
    this.parts.fail(this.failure);
  }
}
