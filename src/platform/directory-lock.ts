import { constants } from 'node:fs';
import { mkdir, open, type FileHandle } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { hostname } from 'node:os';
import { join, resolve } from 'node:path';

// Pinned to 1.5, which ships no types: 1.6 is built for Node-API 10, and loading it crashes Node 20.
const { tryLock } = createRequire(import.meta.url)('fs-native-extensions') as { tryLock: (fd: number) => boolean };

export interface DirectoryLock {
  release(): Promise<void>;
}

const LOCK_FILE = 'lock';
const HOLDER_BYTES_MAX = 300;

/**
 * Creates the directory and claims it with a kernel lock on a file inside. The lock belongs to the open file, so it
 * excludes other brokers in this process as well as other processes and containers, and it ends with its holder,
 * however that dies. The file is never removed: two starters could then each lock a different file of the same name.
 */
export async function lockDirectory(path: string): Promise<DirectoryLock> {
  const directory = resolve(path);
  let file: FileHandle | undefined;
  let holder: string;
  try {
    await mkdir(directory, { recursive: true });
    file = await open(join(directory, LOCK_FILE), constants.O_RDWR | constants.O_CREAT, 0o600);
    if (tryLock(file.fd)) return await hold(file);
    holder = await readHolder(file);
  } catch (cause) {
    await file?.close();
    throw new Error(`cannot use the data directory ${directory}: ${(cause as Error).message}`, { cause });
  }
  await file.close();
  throw new Error(`the data directory ${directory} is in use by ${holder}; stop it, or choose another with --data-dir`);
}

/** Node closes a file handle that nothing refers to, which would drop its lock. */
const held = new Set<FileHandle>();

async function hold(file: FileHandle): Promise<DirectoryLock> {
  // The text only improves a message, so a full disk must not keep the node from starting.
  await writeHolder(file).catch(() => {});
  held.add(file);
  return {
    async release() {
      held.delete(file);
      await file.close();
    },
  };
}

async function writeHolder(file: FileHandle): Promise<void> {
  await file.truncate();
  await file.write(`process ${process.pid} on ${hostname()}\n`, 0);
}

async function readHolder(file: FileHandle): Promise<string> {
  const { buffer, bytesRead } = await file.read(Buffer.alloc(HOLDER_BYTES_MAX), 0, HOLDER_BYTES_MAX, 0);
  const holder = buffer.toString('utf8', 0, bytesRead).trim();
  return holder === '' ? 'another broker' : `another broker (${holder})`;
}
