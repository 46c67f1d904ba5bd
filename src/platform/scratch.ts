import { randomUUID } from 'node:crypto';
import { type FileHandle, mkdir, open, unlink } from 'node:fs/promises';
import { join } from 'node:path';

/** A file without a name. It is never synced, and is gone once it is closed or the process ends. */
export interface ScratchFile {
  append(bytes: Buffer): Promise<void>;
  /** Into memory of its own. The range has been appended. */
  read(position: number, sizeBytes: number): Promise<Buffer>;
  /** Never rejects. */
  close(): Promise<void>;
}

export interface Scratch {
  open(): Promise<ScratchFile>;
}

/** Runs one operation at a time, so that the journal always finds a thread of libuv's pool free. */
export class DirectoryScratch implements Scratch {
  private last: Promise<unknown> = Promise.resolve();

  constructor(private readonly directory: string) {}

  async open(): Promise<ScratchFile> {
    await mkdir(this.directory, { recursive: true });
    const path = join(this.directory, randomUUID());
    const handle = await open(path, 'wx+', 0o600);
    const close = (): Promise<void> => this.inTurn(() => handle.close()).catch(() => undefined);
    await unlink(path).catch(async (error: unknown) => {
      await close();
      throw error;
    });
    return {
      append: (bytes) => this.inTurn(() => writeAll(handle, bytes)),
      read: (position, sizeBytes) => this.inTurn(() => readAll(handle, position, sizeBytes)),
      close,
    };
  }

  private inTurn<Result>(operation: () => Promise<Result>): Promise<Result> {
    const result = this.last.then(operation);
    this.last = result.catch(() => undefined).then(() => undefined);
    return result;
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
