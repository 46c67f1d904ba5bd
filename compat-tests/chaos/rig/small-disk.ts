import { appendFile, mkdir, rm, stat, statfs, truncate } from 'node:fs/promises';
import { join } from 'node:path';
import { Child, makeScratchDir, removeDir } from '../../../scripts/cluster/index.js';

export const MIB = 1024 * 1024;

/**
 * A real file system of a fixed size. It is a tmpfs in a private mount namespace, which needs no root and vanishes with
 * the process that holds it. Other processes reach it through that process's entry in /proc.
 */
export class SmallDisk {
  /** An empty directory on the disk. */
  readonly dataDir: string;
  readonly #foreignFile: string;

  static async mount(sizeBytes: number): Promise<SmallDisk> {
    const mountPoint = await makeScratchDir('mount');
    const script = 'mount -t tmpfs -o "size=$1" tmpfs "$0" && echo mounted && exec sleep infinity';
    const unshare = ['unshare', '--user', '--map-root-user', '--mount'];
    const holder = new Child([...unshare, 'sh', '-c', script, mountPoint, String(Math.ceil(sizeBytes))]);
    await holder.waitUntil('a tmpfs to be mounted', () => holder.lines.includes('mounted'));
    const disk = new SmallDisk(holder, mountPoint);
    await mkdir(disk.dataDir);
    return disk;
  }

  private constructor(
    private readonly holder: Child,
    private readonly mountPoint: string,
  ) {
    const root = join(`/proc/${holder.pid}/root`, mountPoint);
    this.dataDir = join(root, 'data');
    this.#foreignFile = join(root, 'foreign');
  }

  async freeBytes(): Promise<number> {
    const { bavail, bsize } = await statfs(this.dataDir);
    return bavail * bsize;
  }

  /** Grows or shrinks a file that is not the broker's, until this much is free. */
  async leaveFree(freeBytes: number): Promise<void> {
    const chunk = Buffer.alloc(8 * MIB, 1);
    await appendFile(this.#foreignFile, '');
    const shortBytes = freeBytes - (await this.freeBytes());
    const { size } = await stat(this.#foreignFile);
    if (shortBytes > 0) return truncate(this.#foreignFile, Math.max(0, Math.floor(size - shortBytes)));
    for (let surplusBytes = -shortBytes; surplusBytes > 0; surplusBytes -= chunk.length) {
      try {
        await appendFile(this.#foreignFile, chunk.subarray(0, Math.min(chunk.length, Math.ceil(surplusBytes))));
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code === 'ENOSPC') return;
        throw error;
      }
    }
  }

  removeForeignFile(): Promise<void> {
    return rm(this.#foreignFile, { force: true });
  }

  async unmount(): Promise<void> {
    await this.holder.end('SIGKILL');
    await removeDir(this.mountPoint);
  }
}
