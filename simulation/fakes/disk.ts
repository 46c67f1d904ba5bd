import { constants } from 'node:os';
import { BLOCK_BYTES, type BlockFile, type Disk } from '../../src/platform/disk.js';
import type { Drive } from './drive.js';
import type { Inode } from './inode.js';
import { directoryOf } from './names.js';
import type { FakeProcess } from './process.js';

/** Aligned memory comes in whole WebAssembly pages, which tells it from the buffers that Node hands out. */
const ALIGNED_MEMORY_UNIT_BYTES = 65_536;
const HOLD_RETRY_MS = 5;

/** A drive as one process sees it. It keeps the promises of `Disk` and no others. */
export class FakeDisk implements Disk {
  /** The code of the last fault that the process was dealt. */
  dealt: 'EIO' | 'ENOSPC' | undefined;

  constructor(
    private readonly drive: Drive,
    private readonly process: FakeProcess,
  ) {}

  open(path: string, mode: 'create' | 'existing'): Promise<BlockFile> {
    const { drive } = this;
    return this.perform('open', path, () => {
      if (mode === 'create' && !drive.names.files.has(path)) drive.names.set(path, drive.newInode());
      return this.blockFile(path, this.existing(path));
    });
  }

  readFile(path: string): Promise<Buffer | undefined> {
    return this.perform('read', path, () => this.drive.names.files.get(path)?.content());
  }

  async replaceFile(path: string, content: readonly Buffer[]): Promise<void> {
    const { drive } = this;
    await this.change('replace', path, () => {
      this.checkWritable(lengthOf(content));
      const inode = drive.newInode();
      inode.write(content, 0, true);
      drive.names.set(path, inode);
    });
    drive.world.reach('a file was being replaced');
    await this.syncNames(path, (other) => other === path);
  }

  writeFileUnsynced(path: string, content: Buffer): Promise<void> {
    const { drive } = this;
    const write = (bytes: Buffer): void => {
      const inode = drive.newInode();
      inode.write([bytes], 0, false);
      drive.names.set(path, inode);
    };
    const finish = (): void => {
      this.checkWritable(content.length);
      write(content);
    };
    const abandon = (): void => write(content.subarray(0, drive.world.dice.integer(0, content.length)));
    return this.perform('write', path, finish, abandon);
  }

  rename(from: string, to: string): Promise<void> {
    this.drive.world.reach('a file was renamed');
    return this.change(`rename ${from} to`, to, () => {
      this.existing(from);
      this.drive.names.rename(from, to);
    });
  }

  remove(path: string): Promise<void> {
    this.drive.world.reach('a file was removed');
    return this.change('remove', path, () => this.drive.names.set(path, undefined));
  }

  async openDirectory(path: string): Promise<string[]> {
    await this.syncDirectory(directoryOf(path));
    return this.drive.names.list(path);
  }

  syncDirectory(path: string): Promise<void> {
    return this.syncNames(path, (other) => directoryOf(other) === path);
  }

  space(): Promise<{ freeBytes: number; totalBytes: number }> {
    const { drive } = this;
    return this.perform('measure', '.', () => ({
      freeBytes: drive.reportedFreeBytes,
      totalBytes: drive.capacityBytes,
    }));
  }

  private blockFile(path: string, inode: Inode): BlockFile {
    const { drive } = this;
    const { world } = drive;
    let isOpen = true;
    const check = (buffers: readonly Buffer[], position: number): void => {
      if (!isOpen) throw systemError('EBADF', path);
      if (position % BLOCK_BYTES !== 0 || !buffers.every(isAligned)) throw systemError('EINVAL', `misaligned ${path}`);
    };
    return {
      write: async (buffers, position) => {
        check(buffers, position);
        // Reading the memory at the last moment shows a caller that reuses it early.
        const source = world.dice.chance(0.05) ? [Buffer.concat(buffers)] : buffers;
        const growthBytes = (): number => position + lengthOf(source) - inode.sizeBytes;
        const tear = (): void => {
          if (drive.hasRoomFor(growthBytes())) inode.writeTorn(source, position, world.dice);
        };
        const finish = (): void => {
          if (drive.failsNextWrite) tear();
          this.checkWritable(growthBytes());
          inode.write(source, position, true);
        };
        drive.writes.push({ inode, position });
        world.reach(path.startsWith('journal') ? 'the journal was being written' : 'a segment was being written');
        if (path.endsWith('.pack')) world.reach('a pack was being written');
        return this.perform(world.trace ? `write ${lengthOf(source)} at ${position}` : '', path, finish, tear);
      },
      read: async (target, position) => {
        check([target], position);
        if (path.endsWith('.segment')) world.reach('a segment was read');
        if (path.endsWith('.pack')) world.reach('a pack was read');
        return this.perform('read', path, () => inode.read(target, position));
      },
      sync: () =>
        this.perform('sync', path, () => {
          this.checkWritable(0);
          inode.sync();
        }),
      close: async () => void (isOpen = false),
    };
  }

  private syncNames(path: string, covers: (path: string) => boolean): Promise<void> {
    const persist = this.drive.names.beginSync(covers);
    return this.change('sync the names in', path, () => {
      this.checkWritable(0);
      persist();
    });
  }

  /** An atomic change, which may or may not have happened if the process ends meanwhile. */
  private change(verb: string, path: string, apply: () => void): Promise<void> {
    return this.perform(verb, path, apply, () => {
      try {
        if (this.drive.world.dice.chance(0.5)) apply();
      } catch {
        // Nobody is left to hear of the failure.
      }
    });
  }

  /** Each operation takes a time of its own, so those that overlap finish in any order. */
  private perform<Result>(verb: string, path: string, finish: () => Result, abandon?: () => void): Promise<Result> {
    const { drive, process } = this;
    const { world } = drive;
    if (abandon !== undefined) drive.unfinished.add(abandon);
    return new Promise((resolve, reject) => {
      const complete = (): void => {
        if (drive.holds?.(path) === true) return void world.after(HOLD_RETRY_MS, complete, process);
        world.trace?.(`${drive.name} disk: ${verb} ${path}`);
        if (abandon !== undefined) drive.unfinished.delete(abandon);
        try {
          resolve(finish());
        } catch (error) {
          reject(error as Error);
        }
      };
      const roll = world.dice.fraction();
      world.after(drive.slowness * drive.delayMsMax * (roll < 0.02 ? 500 * roll : roll), complete, process);
    });
  }

  private checkWritable(growthBytes: number): void {
    const { drive } = this;
    if (!drive.failsNextWrite && drive.hasRoomFor(growthBytes)) return;
    const code = drive.failsNextWrite ? 'EIO' : 'ENOSPC';
    drive.failsNextWrite = false;
    if (this.dealt !== 'EIO') this.dealt = code;
    drive.world.reach(`a write failed with ${code}`);
    if (code === 'ENOSPC' && drive.isQuota)
      throw Object.assign(systemError('UNKNOWN', 'write'), { errno: -constants.errno.EDQUOT });
    throw systemError(code, 'write');
  }

  private existing(path: string): Inode {
    const inode = this.drive.names.files.get(path);
    if (inode === undefined) throw systemError('ENOENT', path);
    return inode;
  }
}

function isAligned({ byteOffset, length, buffer }: Buffer): boolean {
  return (byteOffset | length) % BLOCK_BYTES === 0 && buffer.byteLength % ALIGNED_MEMORY_UNIT_BYTES === 0;
}

function lengthOf(buffers: readonly Buffer[]): number {
  return buffers.reduce((sum, buffer) => sum + buffer.length, 0);
}

function systemError(code: string, subject: string): Error {
  return Object.assign(new Error(`${code}: ${subject}`), { code });
}
