/** Followers and coordinators queue apart from producers, so that a flood of produces cannot hold up replication. */
export type Lane = 'producers' | 'cluster';

interface Waiter {
  readonly sizeBytes: number;
  readonly resume: () => void;
}

/** The appends that wait for room. The two lanes take turns, and nobody overtakes, so a large batch cannot starve. */
export class Admission {
  private readonly lanes: Record<Lane, Waiter[]> = { producers: [], cluster: [] };
  private turn: Lane = 'cluster';
  private isAdmitting = false;

  constructor(private readonly fits: (sizeBytes: number) => boolean) {}

  /** The size of the batch that is next, if any waits. */
  get nextBytes(): number | undefined {
    return this.nextLane()[0]?.sizeBytes;
  }

  hasRoom(sizeBytes: number): boolean {
    return (this.isAdmitting || this.nextBytes === undefined) && this.fits(sizeBytes);
  }

  wait(sizeBytes: number, lane: Lane, resume: () => void): void {
    this.lanes[lane].push({ sizeBytes, resume });
  }

  admit(): void {
    this.isAdmitting = true;
    for (let lane = this.nextLane(); lane.length > 0 && this.fits(lane[0]!.sizeBytes); lane = this.nextLane()) {
      this.turn = lane === this.lanes.cluster ? 'producers' : 'cluster';
      lane.shift()!.resume();
    }
    this.isAdmitting = false;
  }

  clear(): void {
    this.lanes.producers = [];
    this.lanes.cluster = [];
  }

  private nextLane(): Waiter[] {
    const { producers, cluster } = this.lanes;
    return producers.length === 0 || (cluster.length > 0 && this.turn === 'cluster') ? cluster : producers;
  }
}
