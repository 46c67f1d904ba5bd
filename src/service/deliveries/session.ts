// How far a member has been given each of its partitions. It lives only in the coordinator's memory: without it, the
// member reads on from what the group has committed.
import type { TopicInfo } from '../../control/view.js';
import type { Place } from '../../coordinator/retries/records.js';
import type { Clock } from '../../platform/clock.js';
import type { CutoverGate } from './cutover-gate.js';
import type { Supply } from './supply.js';

/** The node that sends a reply says what became of it well within this. */
const CONFIRMATION_WAIT_MS = 1000;

export class Cursor implements Place {
  readonly topicId: string;
  /** The next offset to give. */
  position = 0;
  /** False while the position is only a guess at the start of the log. */
  hasBegun = false;
  /** Read and not yet given. It starts at the position. */
  supply: Supply | undefined;
  /** A recent read found plenty, so a copy that is a moment behind will have more too. */
  busyUntilMs = 0;
  /** Until the older partitions' parts of its keys are finished. */
  gate: CutoverGate | undefined;

  constructor(
    readonly topic: TopicInfo,
    readonly partitionIndex: number,
  ) {
    this.topicId = topic.topicId;
  }

  moveTo(position: number): void {
    this.position = position;
    if (this.supply?.offset !== position || this.supply.isEmpty) this.supply = undefined;
  }
}

/** What one reply moved, so that it can be taken back. */
export class Handover {
  readonly before = new Map<Cursor, number>();
  readonly lent = new Set<Place>();
  wasSent: boolean | undefined;
  onSettled: (() => void) | undefined;

  constructor(
    readonly receipt: string,
    /** The member is new, and knows its id only from this reply. */
    readonly isJoin: boolean,
  ) {}

  advance(cursor: Cursor, position: number): void {
    if (!this.before.has(cursor)) this.before.set(cursor, cursor.position);
    cursor.moveTo(position);
  }

  rewind(): void {
    for (const [cursor, position] of this.before) cursor.moveTo(position);
  }
}

export class Session {
  /** By `placeOf`. Those that were served last are at the end. */
  readonly cursors = new Map<string, Cursor>();
  last: Handover | undefined;
  private running: { readonly end: AbortController; readonly ended: Promise<unknown> } | undefined;

  /** Runs one fetch at a time. A newer one aborts the signal of the one before, whose client has given up on it. */
  async exclusively<Result>(signal: AbortSignal, fetch: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
    const earlier = this.running;
    const end = new AbortController();
    const abort = (): void => end.abort();
    earlier?.end.abort();
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    const result = Promise.resolve(earlier?.ended).then(() => fetch(end.signal));
    const running = (this.running = { end, ended: result.catch(() => {}) });
    await running.ended;
    signal.removeEventListener('abort', abort);
    if (this.running === running) this.running = undefined;
    return result;
  }

  settle(receipt: string, wasSent: boolean): Handover | undefined {
    const { last } = this;
    if (last?.receipt !== receipt) return undefined;
    last.wasSent = wasSent;
    last.onSettled?.();
    return last;
  }

  /** The last reply, unless it is known to have arrived. In doubt, records are given twice rather than never. */
  async takeLost(receipt: string | undefined, clock: Clock): Promise<Handover | undefined> {
    const { last } = this;
    if (last !== undefined && receipt === undefined && last.wasSent === undefined) {
      await new Promise<void>((resolve) => {
        const timer = clock.after(CONFIRMATION_WAIT_MS, resolve);
        last.onSettled = () => {
          timer.cancel();
          resolve();
        };
      });
    }
    this.last = undefined;
    return (receipt === undefined ? last?.wasSent : receipt === last?.receipt) ? undefined : last;
  }
}
