// A consumer takes a megabyte a fetch, and would wait for the store each time. Its next payloads are read meanwhile.
import type { Reference } from '../../../wire/references.js';
import type { Clock, Timer } from '../../platform/clock.js';
import type { Budget, Lease } from './budget.js';
import { unlessAborted } from './patience.js';
import type { Vault } from './vault.js';

/** What nobody has asked for by then is dropped. It is well below what a transfer waits for memory. */
export const KEPT_MS = 2000;
/** A slower reader would come for its third reply after that was dropped, and each payload be read several times. */
export const RETURN_MS_MAX = KEPT_MS / 4;
const EXPECTED_MAX = 10_000;

interface Ahead {
  /** Undefined if the read failed. */
  readonly chunks: Promise<Buffer[] | undefined>;
  readonly lease: Lease;
  readonly timer: Timer;
}

export interface ReadAheadParts {
  readonly vault: Pick<Vault, 'keyOf' | 'read'>;
  readonly memory: Budget;
  readonly clock: Clock;
}

export class ReadAhead {
  private readonly reading = new Map<string, Ahead>();
  /** Where replies have stopped, and when. Only a reader that soon goes on from there is read ahead for. */
  private readonly expected = new Map<string, number>();

  constructor(private readonly parts: ReadAheadParts) {}

  /** A reply begins with `first`, and `later` follow its end. It takes only memory that is to spare. */
  advise(tenant: string, first: Reference, later: readonly Reference[]): void {
    const { vault, memory, clock } = this.parts;
    const { expected } = this;
    const nowMs = clock.monotonicMs();
    const isInRow = nowMs - (expected.get(vault.keyOf(first)) ?? -Infinity) <= RETURN_MS_MAX;
    expected.delete(vault.keyOf(first));
    if (later.length > 0) expected.set(vault.keyOf(later[0]!), nowMs);
    if (expected.size > EXPECTED_MAX) expected.delete(expected.keys().next().value!);
    for (const reference of isInRow ? later : []) {
      if (this.reading.has(vault.keyOf(reference))) continue;
      const lease = memory.takeSpare(tenant, reference.sizeBytes);
      if (lease === undefined) return;
      this.begin(tenant, reference, lease);
    }
  }

  /** The payload's checked bytes, for a caller that has the memory for them. */
  async load(tenant: string, reference: Reference, signal: AbortSignal): Promise<Buffer[]> {
    const ahead = this.end(this.parts.vault.keyOf(reference));
    return (ahead && (await unlessAborted(ahead.chunks, signal))) ?? this.read(tenant, reference, signal);
  }

  private begin(tenant: string, reference: Reference, lease: Lease): void {
    const key = this.parts.vault.keyOf(reference);
    const cancel = new AbortController();
    const timer = this.parts.clock.after(KEPT_MS, () => {
      this.end(key);
      cancel.abort();
    });
    this.reading.set(key, { lease, timer, chunks: this.read(tenant, reference, cancel.signal).catch(() => undefined) });
  }

  private end(key: string): Ahead | undefined {
    const ahead = this.reading.get(key);
    this.reading.delete(key);
    ahead?.timer.cancel();
    ahead?.lease.release();
    return ahead;
  }

  private async read(tenant: string, reference: Reference, signal: AbortSignal): Promise<Buffer[]> {
    const chunks: Buffer[] = [];
    for await (const chunk of this.parts.vault.read(tenant, reference, signal)) chunks.push(chunk);
    return chunks;
  }
}
