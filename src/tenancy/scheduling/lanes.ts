import { ChurnMap } from '../../platform/churn.js';
import { HostQueue } from '../../platform/host-queue.js';

/** `bulk` adds bytes in flight, and waits for room for them. `urgent` keeps a group's members in it. */
export type Lane = 'urgent' | 'plain' | 'bulk';
const LANES: readonly Lane[] = ['urgent', 'plain', 'bulk'];

/** Work that waits for its tenant's turn. */
export interface Contender {
  /** Hosts take turns within a lane. */
  readonly remoteHost?: string;
  /** Its turn has come. It asks again before returning, and is then admitted. */
  granted(): void;
}

/** One tenant's waiting work. The lanes take turns, so a heartbeat waits for at most two other requests. */
export class Lanes {
  private readonly queues = LANES.map(() => new HostQueue<Contender>());
  private readonly places = new ChurnMap<Contender, { readonly lane: Lane; readonly sinceMs: number }>();
  private nextIndex = 0;

  get size(): number {
    return this.places.size;
  }

  has(contender: Contender): boolean {
    return this.places.has(contender);
  }

  isEmpty(lane: Lane): boolean {
    return this.queues[LANES.indexOf(lane)]!.isEmpty;
  }

  add(contender: Contender, lane: Lane, nowMs: number): void {
    this.places.set(contender, { lane, sinceMs: nowMs });
    this.queues[LANES.indexOf(lane)]!.add(contender.remoteHost ?? '', contender);
  }

  /** Returns when it began to wait, if it did. */
  delete(contender: Contender): number | undefined {
    const place = this.places.get(contender);
    if (place === undefined) return undefined;
    this.places.delete(contender);
    this.queues[LANES.indexOf(place.lane)]!.delete(contender.remoteHost ?? '', contender);
    return place.sinceMs;
  }

  /** The lane whose turn it is, of those that have work. */
  next(allowsBulk: boolean): Lane | undefined {
    for (let step = 0; step < LANES.length; step++) {
      const lane = LANES[(this.nextIndex + step) % LANES.length]!;
      if (!this.isEmpty(lane) && (allowsBulk || lane !== 'bulk')) return lane;
    }
    return undefined;
  }

  /** Moves the turn on. The caller deletes what it gets. */
  take(lane: Lane): Contender {
    const index = LANES.indexOf(lane);
    this.nextIndex = index + 1;
    return this.queues[index]!.take()!;
  }
}
