import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../../scripts/cluster/index.js';
import { ErrorCode } from '../../../wire/errors.js';
import { succeeded } from '../../support/probe.js';
import { batchesIn, fetchFrom, listOffset, produce, recordsIn, SpecialTime } from '../../support/requests.js';
import { batchOf } from '../../support/values.js';
import { call } from '../rig/call.js';
import type { Stage } from '../stage.js';

export const GALLERY = { topic: 'chaos-gallery', partition: 0 };
/** Above `max.message.bytes`, so that none can stay in the log. */
const VALUE_BYTES = 1_100_000;
const VALUES_KEPT = 12;
const LABEL_BYTES = 20;
const PAUSE_MS = 500;
export const GALLERY_CONFIG = { 'retention.bytes': VALUES_KEPT * VALUE_BYTES };

function valueOf(label: string): Buffer {
  return Buffer.alloc(VALUE_BYTES, label.padEnd(LABEL_BYTES));
}

/** Writes large values through every fault, so that payloads are always being claimed, published and retired. */
export class Gallery {
  /** The label of each value, by offset. */
  readonly acknowledged = new Map<number, string>();
  #writing: Promise<void> | undefined;
  #isStopped = false;

  constructor(private readonly stage: Stage) {}

  start(): void {
    this.#writing = this.#write();
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    await this.#writing;
  }

  leader() {
    const witness = () => this.stage.nodes.find((node) => node.isRunning);
    return waitFor('the leader of the gallery', () => this.stage.leaderOf(0, witness(), GALLERY.topic));
  }

  async offset(landmark: number): Promise<number> {
    const ask = async () => call((await this.leader()).address, (client) => listOffset(client, GALLERY, landmark));
    return (await waitFor('an offset of the gallery', async () => succeeded(await ask()))).offset;
  }

  /** One fetch, whose values must be whole and the acknowledged ones, with none skipped. */
  async read(offset: number): Promise<{ errorCode: number; nextOffset: number }> {
    const reply = await call((await this.leader()).address, (client) => fetchFrom(client, GALLERY, offset));
    let nextOffset = offset;
    for (const { offset: at, value } of await recordsIn(batchesIn(reply))) {
      const label = String(value?.subarray(0, LABEL_BYTES)).trimEnd();
      if (at !== nextOffset++ || value?.equals(valueOf(this.acknowledged.get(at) ?? label)) !== true)
        this.stage.history.violated('moved', `the gallery has a wrong value at ${at}, read from ${offset}`);
    }
    return { errorCode: reply.errorCode, nextOffset };
  }

  /** Reads all that is kept, and resolves to how many values that is. A dangling reference stops it. */
  async replay(): Promise<number> {
    const endOffset = await this.offset(SpecialTime.Latest);
    let offset = await this.offset(SpecialTime.Earliest);
    await waitFor('the gallery to be read to its end', async () => {
      const { errorCode, nextOffset } = await this.read(offset);
      offset = errorCode === ErrorCode.OffsetOutOfRange ? await this.offset(SpecialTime.Earliest) : nextOffset;
      return offset >= endOffset;
    });
    const firstOffset = await this.offset(SpecialTime.Earliest);
    if (firstOffset > Math.max(0, (await this.offset(SpecialTime.Latest)) - VALUES_KEPT))
      this.stage.history.violated('lost', `the gallery begins at ${firstOffset}, short of what it must retain`);
    return endOffset - firstOffset;
  }

  async #write(): Promise<void> {
    const { stage } = this;
    for (let count = 0; !this.#isStopped; count++) {
      const label = `picture ${count}`;
      try {
        const leader = await stage.leaderOf(0, stage.nodes[count % stage.nodes.length], GALLERY.topic);
        const batch = batchOf([valueOf(label)]);
        const reply = await call(stage.frontOf(leader), (client) =>
          produce(client, GALLERY, batch, { timeoutMs: 2000 }),
        );
        this.acknowledged.set(succeeded(reply).baseOffset, label);
      } catch {
        // Its outcome is unknown, and the next value has another label.
      }
      await sleep(PAUSE_MS);
    }
  }
}
