import { isMarkKey } from '../../src/objects/marked-store.js';
import {
  type ByteRange,
  exactly,
  type ObjectFacts,
  type ObjectStore,
  ObjectStoreError,
} from '../../src/objects/store.js';
import { sleep } from '../../src/platform/clock.js';
import type { FakeProcess } from './process.js';
import type { World } from './world.js';

const DELAY_MS_MAX = 3;

/** Stands in for S3: it never loses an object, and a finished write is seen at once. */
export class ObjectServer {
  readonly objects = new Map<string, Buffer>();
  /** Those that some node has read whole. */
  readonly readBack = new Set<string>();
  /** Counts the outages that overlap. */
  outages = 0;
  slowness = 1;
  /** How often a call fails, before or after it has had its effect. */
  failureChance = 0;
  /** How often a transfer has a bit flipped, in either direction. */
  corruptionChance = 0;

  constructor(readonly world: World) {}
}

/** One process's connection to it. */
export class FakeObjectStore implements ObjectStore {
  constructor(
    private readonly server: ObjectServer,
    private readonly process: FakeProcess,
  ) {}

  async put(key: string, body: AsyncIterable<Buffer> | Iterable<Buffer>, sizeBytes: number): Promise<void> {
    const { world, objects } = this.server;
    const chunks: Buffer[] = [];
    for await (const chunk of exactly(body, sizeBytes)) {
      world.reach('an object was being uploaded');
      await this.travel();
      chunks.push(chunk);
    }
    if (objects.has(key) && !isMarkKey(key)) world.violate('objects are written once', key);
    objects.set(key, this.transferred(Buffer.concat(chunks), 'up'));
    world.trace?.(`objects: put ${key}`);
    world.reach('an object was stored');
    await this.travel();
  }

  async *get(key: string, range?: ByteRange): AsyncGenerator<Buffer> {
    const { world, objects, readBack } = this.server;
    await this.travel();
    const object = objects.get(key);
    if (object === undefined) throw new ObjectStoreError('missing', `there is no object ${key}`);
    const bytes = this.transferred(Buffer.from(object.subarray(range?.start, range?.end)), 'down');
    const half = world.dice.integer(0, bytes.length);
    yield Buffer.from(bytes.subarray(0, half));
    await this.travel();
    yield bytes.subarray(half);
    if (range === undefined) readBack.add(key);
    else world.reach('part of an object was read');
  }

  async stat(key: string): Promise<ObjectFacts | undefined> {
    await this.travel();
    const object = this.server.objects.get(key);
    return object && { key, sizeBytes: object.length };
  }

  async delete(key: string): Promise<void> {
    const { world, objects } = this.server;
    await this.travel();
    if (objects.delete(key)) world.reach('an object was deleted');
    world.trace?.(`objects: delete ${key}`);
    await this.travel();
  }

  async *list(prefix: string): AsyncGenerator<ObjectFacts> {
    await this.travel();
    for (const [key, { length }] of this.server.objects) if (key.startsWith(prefix)) yield { key, sizeBytes: length };
  }

  async copy(fromKey: string, toKey: string): Promise<void> {
    await this.put(toKey, this.get(fromKey), (await this.stat(fromKey))?.sizeBytes ?? 0);
  }

  close(): void {}

  private async travel(): Promise<void> {
    const { server } = this;
    const { world } = server;
    await sleep(this.process, server.slowness * world.dice.scale(1, DELAY_MS_MAX));
    if (server.outages > 0 || world.dice.chance(server.failureChance))
      throw new ObjectStoreError('unavailable', 'the object store does not answer');
  }

  /** Each way flips a bit of its own. A read that undid the damage of its write would fool any broker. */
  private transferred(bytes: Buffer, way: 'up' | 'down'): Buffer {
    const { world, corruptionChance } = this.server;
    if (world.dice.chance(corruptionChance)) bytes[world.dice.integer(0, bytes.length - 1)]! ^= way === 'up' ? 1 : 2;
    return bytes;
  }
}
