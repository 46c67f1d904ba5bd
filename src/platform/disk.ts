import { constants } from 'node:os';

/** Direct I/O needs memory, lengths and file positions that are multiples of this. */
export const BLOCK_BYTES = 4096;

export function alignUp(bytes: number): number {
  return Math.ceil(bytes / BLOCK_BYTES) * BLOCK_BYTES;
}

export function alignDown(bytes: number): number {
  return Math.floor(bytes / BLOCK_BYTES) * BLOCK_BYTES;
}

/** A file of aligned blocks. */
export interface BlockFile {
  /** Writes all of the buffers, in order. They are on stable storage when this resolves. */
  write(buffers: Buffer[], position: number): Promise<void>;
  /** Resolves to the number of bytes read, which is short only at the end of the file. */
  read(target: Buffer, position: number): Promise<number>;
  /** Makes durable what an earlier process wrote but did not live to see finished. */
  sync(): Promise<void>;
  close(): Promise<void>;
}

/** The data directory. Paths are relative to it and use forward slashes. */
export interface Disk {
  /** `create` also opens an existing file. A new file's name is durable only after `syncDirectory`. */
  open(path: string, mode: 'create' | 'existing'): Promise<BlockFile>;
  /** Resolves to undefined if there is no such file. */
  readFile(path: string): Promise<Buffer | undefined>;
  /** Replaces a file atomically and durably. */
  replaceFile(path: string, content: readonly Buffer[]): Promise<void>;
  /** For files that can be rebuilt: a crash may leave any part of the content. */
  writeFileUnsynced(path: string, content: Buffer): Promise<void>;
  rename(from: string, to: string): Promise<void>;
  /** Succeeds if there is no such file. */
  remove(path: string): Promise<void>;
  /** Creates the directory durably if it is missing, and lists the names in it. */
  openDirectory(path: string): Promise<string[]>;
  syncDirectory(path: string): Promise<void>;
  space(): Promise<{ freeBytes: number; totalBytes: number }>;
}

/** Whether the disk is full, or a quota is used up. Node has no name for the latter, and gives only its number. */
export function isOutOfSpace(error: unknown): boolean {
  const { code, errno } = (error ?? {}) as NodeJS.ErrnoException;
  return code === 'ENOSPC' || errno === -constants.errno.EDQUOT;
}

/** Such as `ENOENT`. */
export function errorCodeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}
