import { constants, promises as fs } from 'node:fs';
import type { FileHandle } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { type BlockFile, type Disk, errorCodeOf, isOutOfSpace } from './disk.js';

// Only on Linux does O_DSYNC reach past the drive's cache. Elsewhere each write is followed by a full sync.
const WRITES_ARE_DURABLE = process.platform === 'linux';
const FILE_MODE = 0o600;
/** Allows for space that another write has freed since. */
const FULL_BYTES = 512 * 1024 * 1024;

/** The real data directory. */
export class NodeDisk implements Disk {
  private directFlag = WRITES_ARE_DURABLE ? constants.O_DIRECT : 0;

  constructor(private readonly root: string) {}

  async open(path: string, mode: 'create' | 'existing'): Promise<BlockFile> {
    const directFlag = this.directFlag;
    const flags =
      constants.O_RDWR | (WRITES_ARE_DURABLE ? constants.O_DSYNC : 0) | (mode === 'create' ? constants.O_CREAT : 0);
    try {
      return new NodeBlockFile(
        await fs.open(join(this.root, path), flags | directFlag, FILE_MODE),
        join(this.root, path),
      );
    } catch (error) {
      // This is how a file system says that it has no direct I/O.
      if (directFlag === 0 || errorCodeOf(error) !== 'EINVAL') throw error;
      this.directFlag = 0;
      return this.open(path, mode);
    }
  }

  async readFile(path: string): Promise<Buffer | undefined> {
    try {
      return await fs.readFile(join(this.root, path));
    } catch (error) {
      if (errorCodeOf(error) === 'ENOENT') return undefined;
      throw error;
    }
  }

  async replaceFile(path: string, content: readonly Buffer[]): Promise<void> {
    const temporary = `${path}.new`;
    const handle = await fs.open(join(this.root, temporary), 'w', FILE_MODE);
    try {
      await writeWhole(handle, content, 0, join(this.root, temporary));
      await handle.datasync();
    } finally {
      await handle.close();
    }
    await this.rename(temporary, path);
    await this.syncDirectory(dirname(path));
  }

  writeFileUnsynced(path: string, content: Buffer): Promise<void> {
    return fs.writeFile(join(this.root, path), content, { mode: FILE_MODE });
  }

  rename(from: string, to: string): Promise<void> {
    return fs.rename(join(this.root, from), join(this.root, to));
  }

  async remove(path: string): Promise<void> {
    try {
      await fs.unlink(join(this.root, path));
    } catch (error) {
      if (errorCodeOf(error) !== 'ENOENT') throw error;
    }
  }

  async openDirectory(path: string): Promise<string[]> {
    await fs.mkdir(join(this.root, path), { recursive: true });
    await this.syncDirectory(dirname(path));
    return fs.readdir(join(this.root, path));
  }

  async syncDirectory(path: string): Promise<void> {
    const handle = await fs.open(join(this.root, path), 'r');
    try {
      await handle.sync();
    } finally {
      await handle.close();
    }
  }

  async space(): Promise<{ freeBytes: number; totalBytes: number }> {
    const { bavail, blocks, bsize } = await fs.statfs(this.root);
    return { freeBytes: bavail * bsize, totalBytes: blocks * bsize };
  }
}

class NodeBlockFile implements BlockFile {
  constructor(
    private readonly handle: FileHandle,
    private readonly path: string,
  ) {}

  async write(buffers: Buffer[], position: number): Promise<void> {
    await writeWhole(this.handle, buffers, position, this.path);
    if (!WRITES_ARE_DURABLE) await this.sync();
  }

  async read(target: Buffer, position: number): Promise<number> {
    return (await this.handle.read(target, 0, target.length, position)).bytesRead;
  }

  sync(): Promise<void> {
    return this.handle.datasync();
  }

  close(): Promise<void> {
    return this.handle.close();
  }
}

export async function writeWhole(
  handle: Pick<FileHandle, 'writev'>,
  buffers: readonly Buffer[],
  position: number,
  path: string,
): Promise<void> {
  let totalBytes = 0;
  for (const buffer of buffers) totalBytes += buffer.length;
  const { bytesWritten } = await handle.writev(buffers, position);
  if (bytesWritten === totalBytes) return;
  // Node swallows the error that stopped it part way. Only a lack of space may be waited out, so that is verified.
  // A quota may not show in the free space, so the rest is tried for the sake of its error. A success proves nothing.
  await handle.writev(bytesFrom(buffers, bytesWritten), position + bytesWritten).catch((error: unknown) => {
    if (isOutOfSpace(error)) throw error;
  });
  const { bavail, bsize } = await fs.statfs(dirname(path));
  const code = bavail * bsize < totalBytes + FULL_BYTES ? 'ENOSPC' : 'EIO';
  throw Object.assign(new Error(`${code}: wrote ${bytesWritten} of ${totalBytes} bytes to ${path}`), { code });
}

function bytesFrom(buffers: readonly Buffer[], at: number): Buffer[] {
  const rest: Buffer[] = [];
  for (const buffer of buffers) {
    if (at < buffer.length) rest.push(buffer.subarray(Math.max(0, at)));
    at -= buffer.length;
  }
  return rest;
}
