import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../../scripts/cluster/index.js';
import { ErrorCode } from '../../../wire/errors.js';
import { succeeded } from '../../support/probe.js';
import { batchesIn, fetchFrom, listOffset, produce, recordsIn, SpecialTime } from '../../support/requests.js';
import { batchOf } from '../../support/values.js';
import { call } from '../rig/call.js';
import type { Stage } from '../stage.js';

export const ARCHIVE = { topic: 'chaos-archive', partition: 0 };
/** A batch reaches the store within about a second, and expires after this many more have been written. */
const BATCHES_KEPT = 400;
const VALUE_BYTES = 4000;
const PAUSE_MS = 50;
export const ARCHIVE_CONFIG = {
  'remote.storage.enable': 'true',
  'local.retention.ms': 1000,
  'retention.bytes': BATCHES_KEPT * VALUE_BYTES,
};

/** Writes to a tiered topic through every fault, so that segments are always being uploaded, trimmed and expired. */
export class Archive {
  /** By offset. */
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

  async leader() {
    return waitFor('the leader of the archive', () =>
      this.stage.leaderOf(
        0,
        this.stage.nodes.find((node) => node.isRunning),
        ARCHIVE.topic,
      ),
    );
  }

  async offset(landmark: number): Promise<number> {
    const { offset } = await waitFor('an offset of the archive', async () =>
      succeeded(await call((await this.leader()).address, (client) => listOffset(client, ARCHIVE, landmark, 9))),
    );
    return offset;
  }

  /** One fetch, whose records must be the acknowledged ones, with none skipped. Resolves to the next offset. */
  async read(offset: number): Promise<{ errorCode: number; nextOffset: number }> {
    const reply = await call((await this.leader()).address, (client) => fetchFrom(client, ARCHIVE, offset));
    let nextOffset = offset;
    for (const record of await recordsIn(batchesIn(reply))) {
      const text = String(record.value).trimEnd();
      if (record.offset !== nextOffset++ || text !== (this.acknowledged.get(record.offset) ?? text))
        this.stage.history.violated('moved', `the archive has "${text}" at ${record.offset}, read from ${offset}`);
    }
    return { errorCode: reply.errorCode, nextOffset };
  }

  /** Reads all that is kept. Retention may overtake the reader, but may never take the latest records. */
  async replay(): Promise<void> {
    const endOffset = await this.offset(SpecialTime.Latest);
    let offset = await this.offset(SpecialTime.Earliest);
    await waitFor('the archive to be read to its end', async () => {
      const { errorCode, nextOffset } = await this.read(offset);
      offset = errorCode === ErrorCode.OffsetOutOfRange ? await this.offset(SpecialTime.Earliest) : nextOffset;
      return offset >= endOffset;
    });
    const firstOffset = await this.offset(SpecialTime.Earliest);
    if (firstOffset > Math.max(0, (await this.offset(SpecialTime.Latest)) - 0.9 * BATCHES_KEPT))
      this.stage.history.violated('lost', `the archive begins at ${firstOffset}, short of what it must retain`);
  }

  async #write(): Promise<void> {
    const { stage } = this;
    for (let count = 0; !this.#isStopped; count++) {
      const text = `archived ${count}`;
      try {
        const leader = await stage.leaderOf(0, stage.nodes[count % stage.nodes.length], ARCHIVE.topic);
        const batch = batchOf([text.padEnd(VALUE_BYTES)]);
        const reply = await call(stage.frontOf(leader), (client) =>
          produce(client, ARCHIVE, batch, { timeoutMs: 2000 }),
        );
        this.acknowledged.set(succeeded(reply).baseOffset, text);
      } catch {
        // Its outcome is unknown, and the next record has another text.
      }
      await sleep(PAUSE_MS);
    }
  }
}
