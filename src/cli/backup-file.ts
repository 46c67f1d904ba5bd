import { createHash, randomBytes } from 'node:crypto';
import { open, readFile, rename, rm, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { z } from 'zod';
import { SettingError } from '../config/setting-error.js';
import type { Snapshot } from '../control/restore/snapshot.js';

const FORMAT = 'quorate-metadata';
const VERSION = 1;
/** The most that one string can hold. A cluster at its limit of partitions needs a fifth of it. */
const FILE_BYTES_MAX = 500 * 1024 * 1024;

const envelope = z.object({ format: z.literal(FORMAT), version: z.int() });
const content = z.object({
  clusterId: z.string(),
  revision: z.int(),
  sha256: z.string(),
  entries: z.array(z.tuple([z.string(), z.string()])),
});

/** Only its owner can read the file, as it holds the hashes of passwords. An earlier backup is replaced whole or not at all. */
export async function writeBackup(path: string, snapshot: Snapshot): Promise<void> {
  const { clusterId, revision, entries } = snapshot;
  const head = { format: FORMAT, version: VERSION, takenAt: new Date().toISOString(), clusterId, revision };
  const partialPath = `${path}.${randomBytes(4).toString('hex')}.partial`;
  try {
    // Renaming onto /dev/stdout or /dev/null would replace the device.
    if ((await stat(path).catch(() => undefined))?.isFile() === false) throw new Error('it is not a plain file');
    await synced(partialPath, 'wx', `${JSON.stringify({ ...head, sha256: digestOf(snapshot), entries })}\n`);
    await rename(partialPath, path);
    if (process.platform !== 'win32') await synced(dirname(path), 'r', undefined);
  } catch (cause) {
    await rm(partialPath, { force: true }).catch(() => {});
    throw new Error(`cannot write ${path}: ${(cause as Error).message}`, { cause });
  }
}

export async function readBackup(path: string): Promise<Snapshot> {
  try {
    if ((await stat(path)).size > FILE_BYTES_MAX) throw new Error('it is too large to be a backup');
    const given = parseJson(new TextDecoder().decode(await readFile(path)));
    const version = envelope.safeParse(given).data?.version;
    if (version === undefined) throw new Error('it is cut short, or was not written by "quorate cluster backup"');
    if (version > VERSION) throw new Error(`it has version ${version}, and needs a newer release`);
    const { data } = content.safeParse(given);
    if (data === undefined || data.sha256 !== digestOf(data)) throw new Error('it is damaged, or has been edited');
    return { clusterId: data.clusterId, revision: data.revision, entries: data.entries };
  } catch (cause) {
    throw new SettingError(`cannot use the backup ${path}: ${(cause as Error).message}`, { cause });
  }
}

/** The parser's own message would quote the file. */
function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function digestOf({ clusterId, revision, entries }: Snapshot): string {
  return createHash('sha256')
    .update(JSON.stringify([clusterId, revision, entries]))
    .digest('hex');
}

async function synced(path: string, flags: string, text: string | undefined): Promise<void> {
  const file = await open(path, flags, 0o600);
  try {
    if (text !== undefined) await file.writeFile(text);
    await file.sync();
  } finally {
    await file.close();
  }
}
