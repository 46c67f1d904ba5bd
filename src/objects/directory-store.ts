import { randomUUID } from 'node:crypto';
import { mkdir, open, readdir, rename, rm, rmdir, stat } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { bulkIo } from '../platform/bulk-io.js';
import { errorCodeOf } from '../platform/disk.js';
import { type ByteRange, checkKey, exactly, type ObjectFacts, type ObjectStore, ObjectStoreError } from './store.js';

const CHUNK_BYTES = 1024 * 1024;
/** One sync of a whole large object would fill the disk's queue, ahead of the journal's writes. */
const SYNC_BYTES = 4 * 1024 * 1024;
/** No key starts with a dot. */
const DRAFTS = '.drafts';
/** Other processes share the directory, so a draft counts as left by a crash only after this long without a write. */
const DRAFT_IDLE_MS = 3_600_000;

/** Each object is a file, written under another name and synced before it gets its own. */
export class DirectoryStore implements ObjectStore {
  private readonly root: string;
  private tidiedMs = 0;

  constructor(root: string) {
    this.root = resolve(root);
  }

  async put(
    key: string,
    body: AsyncIterable<Buffer> | Iterable<Buffer>,
    sizeBytes: number,
    signal?: AbortSignal,
  ): Promise<void> {
    const path = this.pathOf(key);
    const draft = join(this.root, DRAFTS, randomUUID());
    await guard('write', this.prepareDrafts());
    try {
      const file = await guard('write', open(draft, 'wx', 0o600));
      try {
        let unsyncedBytes = 0;
        const sync = (): Promise<void> =>
          guard(
            'write',
            bulkIo(() => file.datasync()),
          );
        for await (const chunk of exactly(body, sizeBytes)) {
          checkSignal(signal);
          await guard(
            'write',
            bulkIo(() => file.writeFile(chunk)),
          );
          if ((unsyncedBytes += chunk.length) < SYNC_BYTES) continue;
          unsyncedBytes = 0;
          await sync();
        }
        await sync();
      } finally {
        await guard('write', file.close());
      }
      checkSignal(signal);
      await guard('write', this.publish(draft, path));
    } catch (error) {
      await guard('write', rm(draft, { force: true }));
      throw error;
    }
  }

  async *get(key: string, range?: ByteRange, signal?: AbortSignal): AsyncGenerator<Buffer> {
    const file = await guard('read', open(this.pathOf(key), 'r'));
    try {
      const end = range?.end ?? (await guard('read', file.stat())).size;
      for (let position = range?.start ?? 0; position < end;) {
        checkSignal(signal);
        const chunk = Buffer.allocUnsafeSlow(Math.min(CHUNK_BYTES, end - position));
        const { bytesRead } = await guard(
          'read',
          bulkIo(() => file.read(chunk, 0, chunk.length, position)),
        );
        if (bytesRead === 0) throw new ObjectStoreError('damaged', `the object ${key} is shorter than ${end} bytes`);
        position += bytesRead;
        yield chunk.subarray(0, bytesRead);
      }
    } finally {
      await guard('read', file.close());
    }
  }

  async stat(key: string): Promise<ObjectFacts | undefined> {
    const facts = await guard('read', stat(this.pathOf(key)).catch(unlessMissing));
    return facts && { key, sizeBytes: facts.size };
  }

  async delete(key: string): Promise<void> {
    const path = this.pathOf(key);
    await guard(
      'delete',
      bulkIo(() => rm(path, { force: true })),
    );
    await guard('delete', syncDirectory(dirname(path)).catch(unlessMissing));
    // It fails while the topic has other objects.
    if (dirname(path) !== this.root) await rmdir(dirname(path)).catch(() => {});
  }

  list(prefix: string): AsyncIterable<ObjectFacts> {
    return this.walk('', prefix);
  }

  async copy(fromKey: string, toKey: string): Promise<void> {
    const facts = await this.stat(fromKey);
    if (facts === undefined) throw new ObjectStoreError('missing', `there is no object ${fromKey}`);
    await this.put(toKey, this.get(fromKey, { start: 0, end: facts.sizeBytes }), facts.sizeBytes);
  }

  close(): void {}

  private pathOf(key: string): string {
    checkKey(key);
    return join(this.root, key);
  }

  private async *walk(folder: string, prefix: string): AsyncGenerator<ObjectFacts> {
    const listing = readdir(join(this.root, folder), { withFileTypes: true }).catch(unlessMissing);
    for (const entry of (await guard('list', listing)) ?? []) {
      const key = folder + entry.name;
      if (!/^[\w-][\w.-]*$/.test(entry.name) || !(key.startsWith(prefix) || prefix.startsWith(`${key}/`))) continue;
      if (entry.isDirectory()) yield* this.walk(`${key}/`, prefix);
      else {
        const facts = await this.stat(key);
        if (facts !== undefined) yield facts;
      }
    }
  }

  private async prepareDrafts(): Promise<void> {
    const drafts = join(this.root, DRAFTS);
    await mkdir(drafts, { recursive: true, mode: 0o700 });
    if (Date.now() - this.tidiedMs < DRAFT_IDLE_MS) return;
    this.tidiedMs = Date.now();
    await syncDirectory(dirname(this.root));
    for (const name of await readdir(drafts)) {
      const facts = await stat(join(drafts, name)).catch(unlessMissing);
      if (facts && Date.now() - facts.mtimeMs > DRAFT_IDLE_MS) await rm(join(drafts, name), { force: true });
    }
  }

  private async publish(draft: string, path: string): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      try {
        await mkdir(dirname(path), { recursive: true });
        await rename(draft, path);
        break;
      } catch (error) {
        // A deletion may have removed the folder in between.
        if (errorCodeOf(error) !== 'ENOENT' || attempt === 3) throw error;
      }
    }
    const folders: string[] = [];
    for (let child = path; child !== this.root; child = dirname(child)) folders.push(dirname(child));
    await Promise.all(folders.map(syncDirectory));
  }
}

async function syncDirectory(path: string): Promise<void> {
  if (process.platform === 'win32') return;
  const directory = await open(path, 'r');
  await bulkIo(() => directory.sync()).finally(() => directory.close());
}

function checkSignal(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw new ObjectStoreError('unavailable', 'the transfer was cancelled');
}

function unlessMissing(error: unknown): undefined {
  if (errorCodeOf(error) !== 'ENOENT') throw error;
}

async function guard<Result>(action: string, work: Promise<Result>): Promise<Result> {
  try {
    return await work;
  } catch (error) {
    const code = errorCodeOf(error);
    const reason = code === 'ENOENT' && action === 'read' ? 'missing' : code === 'EACCES' ? 'denied' : 'unavailable';
    throw new ObjectStoreError(reason, `cannot ${action} an object: ${(error as Error).message}`);
  }
}
