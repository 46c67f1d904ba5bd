const ACTIVE_MS = 15 * 60_000;
/** A producer that keeps writing is announced again this often. */
const RENEWAL_MS = 60_000;

/** The producer ids of one tenant that wrote lately, on any node. Nodes tell each other, so an id counts once. */
export class ActiveProducers {
  /** When each was last announced, oldest first. */
  private readonly announcedMs = new Map<number, number>();
  private news: number[] = [];

  get size(): number {
    return this.announcedMs.size;
  }

  get hasNews(): boolean {
    return this.news.length > 0;
  }

  /** False for a new producer that there is no room for. */
  admit(producerId: number, limit: number, nowMs: number): boolean {
    const announcedMs = this.announcedMs.get(producerId);
    if (announcedMs === undefined && this.size >= limit) return false;
    if (announcedMs === undefined || nowMs - announcedMs >= RENEWAL_MS) {
      this.learn([producerId], nowMs);
      this.news.push(producerId);
    }
    return true;
  }

  learn(producerIds: readonly number[], nowMs: number): void {
    for (const producerId of producerIds) {
      this.announcedMs.delete(producerId);
      this.announcedMs.set(producerId, nowMs);
    }
  }

  expire(nowMs: number): void {
    for (const [producerId, announcedMs] of this.announcedMs) {
      if (nowMs - announcedMs < ACTIVE_MS) return;
      this.announcedMs.delete(producerId);
    }
  }

  takeNews(): number[] {
    const { news } = this;
    this.news = [];
    return news;
  }

  all(): number[] {
    return [...this.announcedMs.keys()];
  }
}
