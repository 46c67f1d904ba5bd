/** Followers and coordinators queue apart from producers, so that a flood of produces cannot hold up replication. */
export type Lane = 'producers' | 'cluster';

interface Waiter {
  readonly sizeBytes: number;
  readonly resume: () => void;
}

/** By tenant, in the order of their turns. No list is empty. */
type Queues = Map<string, Waiter[]>;

/**
 * The appends that wait for room. The two lanes take turns, as do the tenants within one. Nobody overtakes the batch
 * whose turn it is, so a large one cannot starve.
 */
export class Admission {
  private readonly lanes: Record<Lane, Queues> = { producers: new Map(), cluster: new Map() };
  private turn: Lane = 'cluster';
  private isAdmitting = false;

  constructor(private readonly fits: (sizeBytes: number) => boolean) {}

  /** The size of the batch that is next, if any waits. */
  get nextBytes(): number | undefined {
    const lane = this.nextLane();
    return lane.size === 0 ? undefined : lane.values().next().value![0]!.sizeBytes;
  }

  hasRoom(sizeBytes: number): boolean {
    return (this.isAdmitting || this.nextBytes === undefined) && this.fits(sizeBytes);
  }

  wait(sizeBytes: number, lane: Lane, resume: () => void, tenant = ''): void {
    const waiters = this.lanes[lane].get(tenant) ?? [];
    waiters.push({ sizeBytes, resume });
    this.lanes[lane].set(tenant, waiters);
  }

  admit(): void {
    this.isAdmitting = true;
    for (let bytes = this.nextBytes; bytes !== undefined && this.fits(bytes); bytes = this.nextBytes) {
      const lane = this.nextLane();
      const [tenant, waiters] = lane.entries().next().value!;
      const { resume } = waiters.shift()!;
      lane.delete(tenant);
      if (waiters.length > 0) lane.set(tenant, waiters);
      this.turn = lane === this.lanes.cluster ? 'producers' : 'cluster';
      resume();
    }
    this.isAdmitting = false;
  }

  clear(): void {
    this.lanes.producers.clear();
    this.lanes.cluster.clear();
  }

  private nextLane(): Queues {
    const { producers, cluster } = this.lanes;
    return producers.size === 0 || (cluster.size > 0 && this.turn === 'cluster') ? cluster : producers;
  }
}
