import type { PartitionError } from '../service/topic-reads.js';

/** Tells once of each partition that stays unreadable for longer than an election takes, and once when that is over. */
export class Outages {
  private known = new Map<number, { readonly sinceMs: number; readonly isTold: boolean }>();

  constructor(private readonly patienceMs: number) {}

  /** Takes all the errors of one read, and returns what is new. */
  update(errors: readonly Omit<PartitionError, 'topic'>[], nowMs: number): string[] {
    const before = this.known;
    const news: string[] = [];
    this.known = new Map();
    for (const { partition, code } of errors) {
      const { sinceMs = nowMs, isTold = false } = before.get(partition) ?? {};
      const isLasting = nowMs - sinceMs >= this.patienceMs;
      if (isLasting && !isTold) news.push(`partition ${partition} cannot be read (${code}); still trying`);
      this.known.set(partition, { sinceMs, isTold: isLasting });
    }
    for (const [partition, { isTold }] of before)
      if (isTold && !this.known.has(partition)) news.push(`partition ${partition} can be read again`);
    return news;
  }
}
