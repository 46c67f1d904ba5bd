import { readFile, rm, truncate, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { crc32c } from '@node-rs/crc32';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { makeScratchDir, removeDir } from '../../../scripts/cluster/index.js';
import { BLOCK_BYTES, type BlockFile } from '../../platform/disk.js';
import { NodeDisk } from '../../platform/node-disk.js';
import { FIRST_COMMIT_POSITION, LOG_PATH, SNAPSHOT_PATH, StoreDamagedError } from './embedded-format.js';
import { EmbeddedStore } from './embedded.js';
import { StoreUnavailableError } from './store.js';
import { put, Recorder } from './testing/recorder.js';

/** Counts writes, and can lose power in the middle of one. */
class WatchedDisk extends NodeDisk {
  writeCount = 0;
  writtenBytes = 0;
  crashAtWrite = Infinity;
  beforeWrite = (): void => {};

  override async open(path: string, mode: 'create' | 'existing'): Promise<BlockFile> {
    const file = await super.open(path, mode);
    const write = async (buffers: Buffer[], position: number): Promise<void> => {
      const crashes = this.count(buffers);
      if (crashes) buffers[0]?.fill(0xa5, 20);
      await file.write(buffers, position);
      if (crashes) throw new Error('power lost');
    };
    return {
      write,
      read: (target, position) => file.read(target, position),
      sync: () => file.sync(),
      close: () => file.close(),
    };
  }

  override async replaceFile(path: string, content: readonly Buffer[]): Promise<void> {
    if (this.count(content)) throw new Error('power lost');
    await super.replaceFile(path, content);
  }

  private count(buffers: readonly Buffer[]): boolean {
    this.beforeWrite();
    for (const buffer of buffers) this.writtenBytes += buffer.length;
    return ++this.writeCount === this.crashAtWrite;
  }
}

let directory: string;
const opened: EmbeddedStore[] = [];

beforeEach(async () => void (directory = await makeScratchDir('embedded')));
afterEach(async () => {
  for (const store of opened.splice(0)) await store.close();
  await removeDir(directory);
});

async function open(disk = new WatchedDisk(directory)) {
  const fail = vi.fn<(error: Error) => void>();
  const store = await EmbeddedStore.open(disk, fail);
  opened.push(store);
  return { store, disk, fail, seen: Recorder.watching(store) };
}

async function edit(path: string, change: (content: Buffer) => unknown): Promise<void> {
  const content = await readFile(join(directory, path));
  change(content);
  await writeFile(join(directory, path), content);
}

describe('EmbeddedStore', () => {
  it('neither answers nor notifies before its last write', async () => {
    const { store, disk, seen } = await open();
    let answered = false;
    const heardAtWrite: boolean[] = [];
    disk.beforeWrite = () => heardAtWrite.push(answered || seen.deliveries.length > 0);
    await put(store, 'a', '1').then(() => (answered = true));
    await store.close();
    expect(heardAtWrite).toEqual([false, false]);
  });

  it('shares one commit among concurrent transactions', async () => {
    const { store, disk } = await open();
    disk.writeCount = 0;
    await Promise.all(Array.from({ length: 500 }, (_, at) => put(store, `k${at}`, '')));
    expect(disk.writeCount).toBe(2);
  });

  it('writes no more for a change when it is large than when it is small', async () => {
    const { store, disk } = await open();
    const bytesFor = async (name: string): Promise<number> => {
      disk.writtenBytes = 0;
      for (let at = 0; at < 600; at++) await put(store, `${name}/${at}`, 'v'.repeat(200));
      return disk.writtenBytes;
    };
    const small = await bytesFor('first');
    await Promise.all(Array.from({ length: 10_000 }, (_, at) => put(store, `bulk/${at}`, 'v'.repeat(200))));
    await put(store, 'after-the-snapshot', '');
    expect(await bytesFor('last')).toBeLessThan(2 * small);
  });

  it('keeps what it acknowledged through a crash at any write, snapshots included', async () => {
    const value = 'v'.repeat(300_000);
    for (let crashAtWrite = 1; crashAtWrite <= 24; crashAtWrite++) {
      await rm(join(directory, 'metadata'), { recursive: true, force: true });
      const disk = Object.assign(new WatchedDisk(directory), { crashAtWrite });
      let acknowledged = 0;
      const untilCrash = async (): Promise<never> => {
        const { store } = await open(disk);
        for (;;) acknowledged = (await put(store, `k${acknowledged + 1}`, value)) ?? 0;
      };
      await expect(untilCrash()).rejects.toThrow(/power lost|closed/);

      const { store, seen } = await open();
      expect(seen.entries.size - acknowledged, `crash at write ${crashAtWrite}`).toBeOneOf([0, 1]);
      expect([...seen.entries.values()].every((entry) => entry.value === value)).toBe(true);
      expect(await put(store, 'next', '')).toBe(seen.entries.size);
    }
  });

  it('reports a failed write once, and then refuses everything', async () => {
    const { store, disk, fail, seen } = await open();
    disk.crashAtWrite = disk.writeCount + 1;
    await expect(put(store, 'a', '')).rejects.toBeInstanceOf(StoreUnavailableError);
    await expect(put(store, 'b', '')).rejects.toBeInstanceOf(StoreUnavailableError);
    expect(fail.mock.calls.map(([error]) => error.message)).toEqual([expect.stringContaining('power lost')]);
    expect(seen.deliveries).toEqual([]);
  });

  describe('with two keys in its snapshot and two in its log', () => {
    const flip = (path: string, at: number) =>
      edit(path, (content) => content.writeUInt8(content.readUInt8(at) ^ 1, at));

    beforeEach(async () => {
      for (const keys of ['ab', 'cd']) {
        const { store } = await open();
        for (const key of keys) await put(store, key, key);
        await store.close();
      }
    });

    it.each<[string, () => Promise<void>]>([
      ['a flipped bit in the first commit', () => flip(LOG_PATH, FIRST_COMMIT_POSITION + 20)],
      ['a flipped bit in the last commit', () => flip(LOG_PATH, FIRST_COMMIT_POSITION + BLOCK_BYTES + 20)],
      ['a log without its last commit', () => truncate(join(directory, LOG_PATH), FIRST_COMMIT_POSITION + BLOCK_BYTES)],
      ['an empty log', () => truncate(join(directory, LOG_PATH))],
      ['a zeroed log', () => edit(LOG_PATH, (content) => content.fill(0))],
      ['a missing log', () => rm(join(directory, LOG_PATH))],
      ['a flipped bit in the snapshot', () => flip(SNAPSHOT_PATH, 70)],
      ['an empty snapshot', () => truncate(join(directory, SNAPSHOT_PATH))],
      ['a missing snapshot', () => rm(join(directory, SNAPSHOT_PATH))],
    ])('refuses to open, every time, with %s', async (_name, damage) => {
      await damage();
      await expect(open()).rejects.toBeInstanceOf(StoreDamagedError);
      await expect(open()).rejects.toThrow(/^metadata\/\w+ in the data directory is damaged/);
    });

    it.each([0, BLOCK_BYTES])('loses nothing with the mark at byte %i damaged', async (position) => {
      await flip(LOG_PATH, position + 15);
      expect((await open()).seen.values).toEqual({ a: 'a', b: 'b', c: 'c', d: 'd' });
    });

    it('names a format version that it does not know', async () => {
      await edit(SNAPSHOT_PATH, (content) => {
        content.writeUInt32BE(2, 4);
        content.writeUInt32BE(crc32c(content.subarray(4, 12 + content.readUInt32BE(8))), 0);
      });
      await expect(open()).rejects.toThrow('metadata/snapshot has format version 2');
    });
  });
});
