import { randomUUID } from 'node:crypto';
import { type FileHandle, mkdir, open, unlink } from 'node:fs/promises';
import { join } from 'node:path';
import { bulkIo } from './bulk-io.js';

/** A file without a name. It is never synced, and is gone once it is closed or the process ends. */
export interface ScratchFile {
  /** One at a time. */
  append(bytes: Buffer): Promise<void>;
  /** Into memory of its own. The range has been appended. */
  read(position: number, sizeBytes: number): Promise<Buffer>;
  /** Never rejects. */
  close(): Promise<void>;
}

export interface Scratch {
  open(): Promise<ScratchFile>;
}

export class DirectoryScratch implements Scratch {
  constructor(private readonly directory: string) {}

  async open(): Promise<ScratchFile> {
    await mkdir(this.directory, { recursive: true });
    const path = join(this.directory, randomUUID());
    const handle = await open(path, 'wx+', 0o600);
    const close = (): Promise<void> => bulkIo(() => handle.close()).catch(() => undefined);
    await unlink(path).catch(async (error: unknown) => {
      await close();
      throw error;
    });
    return {
      append: (bytes) => bulkIo(() => writeAll(handle, bytes)),
      read: (position, sizeBytes) => bulkIo(() => readAll(handle, position, sizeBytes)),
      close,
    };
  }
}

async function writeAll(handle: FileHandle, bytes: Buffer): Promise<void> {
  for (let at = 0; at < bytes.length;) at += (await handle.write(bytes, at)).bytesWritten;
}

async function readAll(handle: FileHandle, position: number, sizeBytes: number): Promise<Buffer> {
  const bytes = Buffer.allocUnsafeSlow(sizeBytes);
  for (let at = 0; at < sizeBytes;) {
    const { bytesRead } = await handle.read(bytes, at, sizeBytes - at, position + at);
    if (bytesRead === 0) throw new Error('a scratch file is shorter than what was written to it');
    at += bytesRead;
  }
  return bytes;
}
