import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../../scripts/cluster/index.js';
import { ErrorCode } from '../../../wire/errors.js';
import { succeeded } from '../../support/probe.js';
import { batchesIn, fetchFrom, listOffset, produce, recordsIn, SpecialTime } from '../../support/requests.js';
import { batchOf } from '../../support/values.js';
import { call } from '../rig/call.js';
import type { Stage } from '../stage.js';

const LABEL_BYTES = 20;

export interface CollectionShape {
  readonly name: string;
  readonly valueBytes: number;
  readonly pauseMs: number;
  /** Retention may never leave fewer records. */
  readonly keptMin: number;
  readonly config: Readonly<Record<string, string | number>>;
}

/** Tiered, so that segments are always being uploaded, trimmed and expired. A batch reaches the store within about a second. */
export const ARCHIVE: CollectionShape = {
  name: 'archive',
  valueBytes: 4000,
  pauseMs: 50,
  keptMin: 360,
  config: { 'remote.storage.enable': 'true', 'local.retention.ms': 1000, 'retention.bytes': 400 * 4000 },
};

/** Its values are above `max.message.bytes`, so that payloads are always being claimed, published and retired. */
export const GALLERY: CollectionShape = {
  name: 'gallery',
  valueBytes: 1_100_000,
  pauseMs: 500,
  keptMin: 12,
  config: { 'retention.bytes': 12 * 1_100_000 },
};

/** A partition whose records end up in the object store. It is written through every fault, and can be read back. */
export class Collection {
  readonly topic: string;
  readonly partition = 0;
  /** The label of each value, by offset. */
  readonly #acknowledged = new Map<number, string>();
  #writing: Promise<void> | undefined;
  #isStopped = false;

  constructor(
    private readonly stage: Stage,
    private readonly shape: CollectionShape,
  ) {
    this.topic = `chaos-${shape.name}`;
  }

  async start(): Promise<void> {
    await this.stage.probe.createTopic(this.topic, 1, this.shape.config);
    this.#writing = this.#write();
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    await this.#writing;
  }

  leader() {
    const witness = () => this.stage.nodes.find((node) => node.isRunning);
    return waitFor(`the leader of ${this.topic}`, () => this.stage.leaderOf(0, witness(), this.topic));
  }

  async offset(landmark: number): Promise<number> {
    const ask = async () => call((await this.leader()).address, (client) => listOffset(client, this, landmark, 9));
    return (await waitFor(`an offset of ${this.topic}`, async () => succeeded(await ask()))).offset;
  }

  /** One fetch, whose values must be whole and the acknowledged ones, with none skipped. */
  async read(offset: number): Promise<{ errorCode: number; nextOffset: number }> {
    const reply = await call((await this.leader()).address, (client) => fetchFrom(client, this, offset));
    let nextOffset = offset;
    for (const { offset: at, value } of await recordsIn(batchesIn(reply))) {
      const label = String(value?.subarray(0, LABEL_BYTES)).trimEnd();
      if (at !== nextOffset++ || value?.equals(this.#valueOf(this.#acknowledged.get(at) ?? label)) !== true)
        this.stage.history.violated('moved', `${this.topic} has a wrong "${label}" at ${at}, read from ${offset}`);
    }
    return { errorCode: reply.errorCode, nextOffset };
  }

  /**
   * Reads all that is kept, and resolves to how many records that is. A dangling reference stops it. Retention may
   * overtake the reader, but may never take the latest records.
   */
  async replay(): Promise<number> {
    const endOffset = await this.offset(SpecialTime.Latest);
    let offset = await this.offset(SpecialTime.Earliest);
    await waitFor(`${this.topic} to be read to its end`, async () => {
      const { errorCode, nextOffset } = await this.read(offset);
      offset = errorCode === ErrorCode.OffsetOutOfRange ? await this.offset(SpecialTime.Earliest) : nextOffset;
      return offset >= endOffset;
    });
    const firstOffset = await this.offset(SpecialTime.Earliest);
    if (firstOffset > Math.max(0, (await this.offset(SpecialTime.Latest)) - this.shape.keptMin))
      this.stage.history.violated('lost', `${this.topic} begins at ${firstOffset}, short of what it must retain`);
    return endOffset - firstOffset;
  }

  #valueOf(label: string): Buffer {
    return Buffer.alloc(this.shape.valueBytes, label.padEnd(LABEL_BYTES));
  }

  async #write(): Promise<void> {
    const { stage, shape } = this;
    for (let count = 0; !this.#isStopped; count++) {
      const label = `${shape.name} ${count}`;
      try {
        const leader = await stage.leaderOf(0, stage.nodes[count % stage.nodes.length], this.topic);
        const batch = batchOf([this.#valueOf(label)]);
        const reply = await call(stage.frontOf(leader), (client) => produce(client, this, batch, { timeoutMs: 2000 }));
        this.#acknowledged.set(succeeded(reply).baseOffset, label);
      } catch {
        // Its outcome is unknown, and the next value has another label.
      }
      await sleep(shape.pauseMs);
    }
  }
}
