const ACTIVE_MS = 15 * 60_000;
/** A producer that keeps writing is announced again this often. */
const RENEWAL_MS = 60_000;

/** With its age, or nodes that tell each other everything after each broken link would keep an id alive for ever. */
export type Sighting = readonly [producerId: number, ageMs: number];

/** The producer ids of one tenant that wrote lately, on any node. Nodes tell each other, so an id counts once. */
export class ActiveProducers {
  /** When each was last announced, oldest first. One that is learnt late may be out of place, and expire late. */
  private readonly announcedMs = new Map<number, number>();
  private news: Sighting[] = [];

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
      this.learn([[producerId, 0]], nowMs);
      this.news.push([producerId, 0]);
    }
    return true;
  }

  learn(sightings: readonly Sighting[], nowMs: number): void {
    for (const [producerId, ageMs] of sightings) {
      const knownMs = this.announcedMs.get(producerId) ?? nowMs - ACTIVE_MS;
      if (nowMs - ageMs <= knownMs) continue;
      this.announcedMs.delete(producerId);
      this.announcedMs.set(producerId, nowMs - ageMs);
    }
  }

  expire(nowMs: number): void {
    for (const [producerId, announcedMs] of this.announcedMs) {
      if (nowMs - announcedMs < ACTIVE_MS) return;
      this.announcedMs.delete(producerId);
    }
  }

  takeNews(): Sighting[] {
    const { news } = this;
    this.news = [];
    return news;
  }

  all(nowMs: number): Sighting[] {
    return Array.from(this.announcedMs, ([producerId, announcedMs]) => [producerId, Math.ceil(nowMs - announcedMs)]);
  }
}
