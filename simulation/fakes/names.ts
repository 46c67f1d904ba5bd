import type { Dice } from './dice.js';
import type { Inode } from './inode.js';

/** Gives a path to a file, which loses any other, or with no file removes the path. */
interface NameChange {
  readonly path: string;
  readonly inode: Inode | undefined;
}

/** The names of a file system. Until it is synced, each change may or may not survive a power failure. */
export class Names {
  files = new Map<string, Inode>();
  private readonly durable = new Map<string, Inode>();
  private unsynced: NameChange[] = [];

  set(path: string, inode: Inode | undefined): void {
    if (inode === undefined) this.files.delete(path);
    else this.files.set(path, inode);
    this.unsynced.push({ path, inode });
  }

  rename(from: string, to: string): void {
    this.set(to, this.files.get(from));
    this.files.delete(from);
  }

  list(directory: string): string[] {
    const paths = [...this.files.keys()].filter((path) => directoryOf(path) === directory);
    return paths.map((path) => path.slice(path.lastIndexOf('/') + 1));
  }

  /** Returns the step that makes durable the changes so far to the paths that `covers` accepts. */
  beginSync(covers: (path: string) => boolean): () => void {
    const covered = this.unsynced.filter(({ path }) => covers(path));
    return () => {
      for (const change of covered) if (this.unsynced.includes(change)) this.persist(change);
      this.unsynced = this.unsynced.filter((change) => !covered.includes(change));
    };
  }

  /** Returns whether a change was lost. */
  losePower(dice: Dice): boolean {
    const kept = dice.some(this.unsynced, dice.pick([0, 0.5, 1]));
    const hasLost = kept.length < this.unsynced.length;
    for (const change of kept) this.persist(change);
    this.unsynced = [];
    this.files = new Map(this.durable);
    return hasLost;
  }

  private persist({ path, inode }: NameChange): void {
    if (inode === undefined) this.durable.delete(path);
    else {
      this.durable.forEach((other, otherPath) => other === inode && this.durable.delete(otherPath));
      this.durable.set(path, inode);
    }
  }
}

export function directoryOf(path: string): string {
  const slash = path.lastIndexOf('/');
  return slash === -1 ? '.' : path.slice(0, slash);
}
