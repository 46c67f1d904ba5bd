/** Lets handlers run one at a time in each partition, and only so many at once in all. First come, first served. */
export class Turns {
  private readonly busy = new Set<string>();
  private readonly waiting: { readonly partition: string; readonly start: () => void }[] = [];

  constructor(private readonly concurrency: number) {}

  async run<Result>(partition: string, work: () => Promise<Result>): Promise<Result> {
    if (this.isFree(partition)) this.busy.add(partition);
    else await new Promise<void>((start) => this.waiting.push({ partition, start }));
    try {
      return await work();
    } finally {
      this.busy.delete(partition);
      this.admit();
    }
  }

  private isFree(partition: string): boolean {
    return this.busy.size < this.concurrency && !this.busy.has(partition);
  }

  private admit(): void {
    const at = this.waiting.findIndex(({ partition }) => this.isFree(partition));
    if (at < 0) return;
    const { partition, start } = this.waiting.splice(at, 1)[0]!;
    this.busy.add(partition);
    start();
  }
}
