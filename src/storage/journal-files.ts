import type { BlockFile, Disk } from '../platform/disk.js';
import { JOURNAL_DIRECTORY, journalPath } from './journal-format.js';

/** Enough for the journal to reach its usual length again without growing a file. */
const SPARES_MAX = 6;

/** Hands out the journal's files in order. Freed ones are renamed and used again: overwriting is cheaper than growing. */
export class JournalFiles {
  private readonly opened = new Map<number, Promise<BlockFile>>();
  private readonly spares: number[] = [];

  /** `inUse` lists the files that exist, ascending. */
  constructor(
    private readonly disk: Disk,
    private readonly inUse: number[],
  ) {}

  /** Resolves once the file exists durably. */
  open(fileNumber: number): Promise<BlockFile> {
    let file = this.opened.get(fileNumber);
    if (file === undefined) {
      file = this.prepare(fileNumber);
      this.opened.set(fileNumber, file);
    }
    return file;
  }

  /** Call once a checkpoint has made every file below `fileNumber` unnecessary. */
  async freeBelow(fileNumber: number): Promise<void> {
    while (this.inUse.length > 0 && this.inUse[0]! < fileNumber) {
      const freed = this.inUse.shift()!;
      await this.closeFile(freed);
      if (this.spares.length < SPARES_MAX) this.spares.push(freed);
      else await this.disk.remove(journalPath(freed));
    }
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.opened.keys()].map((fileNumber) => this.closeFile(fileNumber)));
  }

  private async prepare(fileNumber: number): Promise<BlockFile> {
    if (!this.inUse.includes(fileNumber)) {
      this.inUse.push(fileNumber);
      const spare = this.spares.pop();
      if (spare !== undefined) await this.disk.rename(journalPath(spare), journalPath(fileNumber));
    }
    const file = await this.disk.open(journalPath(fileNumber), 'create');
    await this.disk.syncDirectory(JOURNAL_DIRECTORY);
    return file;
  }

  private async closeFile(fileNumber: number): Promise<void> {
    const file = this.opened.get(fileNumber);
    this.opened.delete(fileNumber);
    await (await file)?.close();
  }
}
