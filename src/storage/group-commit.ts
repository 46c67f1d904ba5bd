import { type Clock, nextTurn, type Timer } from '../platform/clock.js';
import type { Journal } from './journal.js';

const SEAL_AFTER_MS = 10;

/** Something whose records are in the journal, and that wants to know when they are durable. */
export interface Committer {
  /** Whether it is in the list for the next write. Belongs to `GroupCommit`. */
  awaitsWrite: boolean;
  /** The write that is starting holds everything that was added to the journal so far. */
  writeStarted(): void;
  writeFinished(): void;
}

/** Keeps one journal write under way. Whatever arrives meanwhile shares the next. */
export class GroupCommit {
  /** When the last write finished. */
  lastWriteMs = 0;
  private committers: Committer[] = [];
  private waiters: ((durable: boolean) => void)[] = [];
  private running: Promise<void> | undefined;
  private sealTimer: Timer | undefined;
  private needsSeal = false;
  private writeStartMs: number | undefined;
  private stopped = false;

  constructor(
    private readonly journal: Journal,
    private readonly clock: Clock,
    private readonly written: () => void,
    private readonly fail: (error: unknown) => void,
  ) {}

  /** For how long the present write has been under way. */
  get writingMs(): number {
    return this.writeStartMs === undefined ? 0 : this.clock.monotonicMs() - this.writeStartMs;
  }

  request(committer: Committer): void {
    if (committer.awaitsWrite) return;
    committer.awaitsWrite = true;
    this.committers.push(committer);
    this.start();
  }

  /** Resolves to true once everything in the journal so far is durable, or to false if the journal has stopped. */
  durable(): Promise<boolean> {
    if (this.stopped) return Promise.resolve(false);
    return new Promise((resolve) => {
      this.waiters.push(resolve);
      this.start();
    });
  }

  /** Writes what is left and seals it. */
  async close(): Promise<void> {
    while (this.running !== undefined) await this.running;
    if (this.stopped) return;
    this.stopped = true;
    this.sealTimer?.cancel();
    if (this.needsSeal) await this.journal.write();
  }

  private start(): void {
    if (this.running !== undefined || this.stopped) return;
    this.running = this.run().catch((error: unknown) => {
      // After a failed sync nobody knows what the disk holds, so nothing is tried or acknowledged again.
      this.stopped = true;
      this.running = undefined;
      this.sealTimer?.cancel();
      for (const resolve of this.waiters.splice(0)) resolve(false);
      this.fail(error);
    });
  }

  private async run(): Promise<void> {
    do {
      // Every connection that is readable in this turn gets its records into the same write.
      await nextTurn(this.clock);
      await this.writeOnce();
    } while (this.committers.length > 0 || this.waiters.length > 0);
    this.running = undefined;
    if (this.needsSeal) this.sealTimer ??= this.clock.after(SEAL_AFTER_MS, this.sealIfQuiet);
  }

  private async writeOnce(): Promise<void> {
    const { committers } = this;
    const waiterCount = this.waiters.length;
    this.committers = [];
    for (const committer of committers) {
      committer.awaitsWrite = false;
      committer.writeStarted();
    }
    this.needsSeal = this.journal.unwrittenBytes > 0;
    this.writeStartMs = this.clock.monotonicMs();
    await this.journal.write();
    this.writeStartMs = undefined;
    this.lastWriteMs = this.clock.monotonicMs();
    for (const committer of committers) committer.writeFinished();
    for (const resolve of this.waiters.splice(0, waiterCount)) resolve(true);
    this.written();
  }

  private readonly sealIfQuiet = (): void => {
    const remainingMs = this.lastWriteMs + SEAL_AFTER_MS - this.clock.monotonicMs();
    this.sealTimer = remainingMs > 0 ? this.clock.after(remainingMs, this.sealIfQuiet) : undefined;
    if (remainingMs <= 0 && this.needsSeal) this.start();
  };
}
