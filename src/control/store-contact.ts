import type { Clock, Timer } from '../platform/clock.js';
import type { Logger } from '../telemetry/logger.js';
import { type MetadataStore, StoreUnavailableError } from './store/store.js';

const PROBE_EVERY_MS = 1000;
const PROBE_AGAIN_MS = 100;
/** No request waits longer than this for the view to catch up. */
const SYNC_WAIT_MS = 1000;

export interface StoreContactParts {
  readonly store: MetadataStore;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly leaseMs: number;
  readonly changed: () => void;
  readonly fail: (error: unknown) => void;
}

/** Knows whether the metadata store can be reached, and for how long the node may carry on without it. */
export class StoreContact {
  isReachable = true;
  /** False once the store has been away for longer than the lease. */
  holdsLease = true;
  private contactMs: number;
  private timer: Timer;
  private closed = false;

  constructor(private readonly parts: StoreContactParts) {
    this.contactMs = parts.clock.monotonicMs();
    this.timer = parts.clock.after(PROBE_EVERY_MS, this.probe);
  }

  get silentMs(): number {
    return this.parts.clock.monotonicMs() - this.contactMs;
  }

  /** Catches the view up with the store, as far as that can be done quickly. */
  readonly syncView = (): Promise<void> => new Promise((resolve) => this.catchUp(() => resolve()));

  /** As `syncView`, and says whether the view did catch up. */
  readonly confirmView = (): Promise<boolean> => new Promise((resolve) => this.catchUp(resolve));

  close(): void {
    this.closed = true;
    this.timer.cancel();
  }

  private catchUp(resolve: (isCurrent: boolean) => void): void {
    if (!this.isReachable || this.closed) return resolve(false);
    const timer = this.parts.clock.after(SYNC_WAIT_MS, () => resolve(false));
    void this.sync().then(() => {
      timer.cancel();
      resolve(this.isReachable);
    });
  }

  private readonly probe = (): void => {
    void this.sync().then(() => {
      if (!this.closed)
        this.timer = this.parts.clock.after(this.isReachable ? PROBE_EVERY_MS : PROBE_AGAIN_MS, this.probe);
    });
  };

  private async sync(): Promise<void> {
    try {
      await this.parts.store.sync();
      this.note(true);
    } catch (error) {
      if (error instanceof StoreUnavailableError) this.note(false);
      else this.parts.fail(error);
    }
  }

  private note(isReachable: boolean): void {
    const { clock, logger, leaseMs, changed } = this.parts;
    if (this.closed) return;
    if (isReachable) this.contactMs = clock.monotonicMs();
    const holdsLease = clock.monotonicMs() - this.contactMs <= leaseMs;
    if (this.holdsLease && !holdsLease)
      logger.error({ leaseMs }, 'the metadata lease ran out; serving stops until the store is back');
    this.holdsLease = holdsLease;
    if (isReachable === this.isReachable) return;
    this.isReachable = isReachable;
    if (isReachable) logger.info('reached the metadata store again');
    else logger.warn('lost the metadata store; elections and topic changes wait');
    changed();
  }
}
