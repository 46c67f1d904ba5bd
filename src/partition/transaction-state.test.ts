import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BatchFlag, batchEndOffset, stampBatch } from '../../wire/batch.js';
import { encodeBatch } from '../../wire/records.js';
import { systemClock } from '../platform/clock.js';
import { BATCH_HEAD_BYTES, LogState } from '../storage/log-state.js';
import { ABORTS_PER_PAGE, type AbortedTransaction } from './aborted-index.js';
import { abortedAmong, abortedBetween, abortedInMemory } from './aborted-reads.js';
import { ProducerState } from './producer-state.js';
import { TransactionState } from './transaction-state.js';

interface Entry {
  readonly producerId: number;
  readonly kind: 'data' | 'commit' | 'abort';
  readonly batch: Buffer;
}

function dataBatch(producerId: number, producerEpoch = 0, baseSequence = 0): Buffer {
  return encodeBatch([{ key: null, value: null, timestampMs: 1 }], {
    producerId,
    producerEpoch,
    baseSequence,
    flags: BatchFlag.Transactional,
  });
}

/** A log of one offset for each batch, with the answers worked out from all of it each time. */
class ModelLog {
  readonly state = new LogState({ logId: 1, topicId: '', partition: 0, replicaId: 1 }, new ProducerState(systemClock));
  readonly deleted = false;
  readonly entries: Entry[] = [];
  commitOffset = 0;

  constructor() {
    this.state.derived.source = this.state;
  }

  get transactions(): TransactionState {
    return this.state.derived.transactions ?? new TransactionState();
  }

  append(producerId: number, kind: Entry['kind'], producerEpoch = 0): void {
    const offset = this.entries.length;
    const marker = { producerId, producerEpoch, isCommit: kind === 'commit', coordinatorEpoch: 3, serial: offset };
    const batch =
      kind === 'data' ? dataBatch(producerId, producerEpoch) : this.transactions.markerBatch(marker, offset, 1);
    stampBatch(batch, 0, offset, 0);
    this.entries.push({ producerId, kind, batch });
    this.state.applyBatch(batch.subarray(0, BATCH_HEAD_BYTES), 0, this.commitOffset);
  }

  read(offset: number) {
    const { batch } = this.entries[offset]!;
    return Promise.resolve({
      chunks: [batch],
      sizeBytes: batch.length,
      endOffset: batchEndOffset(batch, 0),
      pooled: undefined,
    });
  }

  cut(offset: number): void {
    this.entries.length = offset;
    this.commitOffset = Math.min(this.commitOffset, offset);
    this.state.apply({ kind: 'truncate', to: { epoch: 0, offset } });
  }

  reload(endOffset = this.entries.length): void {
    this.state.derived.load(this.state.derived.encode(endOffset));
  }

  expected(endOffset: number) {
    const open = new Map<number, number>();
    const aborted: AbortedTransaction[] = [];
    for (const [offset, { producerId, kind }] of this.entries.slice(0, endOffset).entries()) {
      const firstOffset = open.get(producerId);
      if (kind === 'data') open.set(producerId, firstOffset ?? offset);
      else open.delete(producerId);
      if (kind === 'abort' && firstOffset !== undefined)
        aborted.push({ producerId, firstOffset, markerOffset: offset });
    }
    return { stableOffset: Math.min(endOffset, ...open.values()), aborted };
  }
}

async function expectAborted(log: ModelLog, from: number, to: number): Promise<void> {
  const found = (await abortedBetween(log, from, to)).toSorted((a, b) => a.markerOffset - b.markerOffset);
  const { aborted } = log.expected(log.entries.length);
  expect(found).toEqual(aborted.filter(({ firstOffset, markerOffset }) => markerOffset >= from && firstOffset < to));
}

test('the stable offset, the serials and the aborted index follow the log through truncations, restarts and damage', async () => {
  const writes = ['data', 'data', 'commit', 'abort', 'burst'] as const;
  const kinds = [...writes, 'advance', 'advance', 'flush', 'truncate', 'damage', 'reload', 'tidy'] as const;
  const steps = fc.array(fc.tuple(fc.constantFrom(...kinds), fc.nat(2), fc.nat(100)), { maxLength: 40, size: 'max' });
  const property = fc.asyncProperty(steps, async (script) => {
    const log = new ModelLog();
    const { entries, state } = log;
    for (const [kind, producerId, percent] of script) {
      const beyond = (offset: number) => offset + Math.round(((entries.length - offset) * percent) / 100);
      if (kind === 'advance') log.commitOffset = beyond(log.commitOffset);
      else if (kind === 'flush') state.flushedOffset = beyond(state.flushedOffset);
      else if (kind === 'truncate') log.cut(beyond(log.commitOffset));
      else if (kind === 'damage') log.cut(beyond(state.flushedOffset));
      else if (kind === 'reload') log.reload();
      else if (kind === 'tidy') log.transactions.tidy(0, log.commitOffset, state.flushedOffset);
      else if (kind !== 'burst') log.append(producerId, kind);
      else for (let index = 0; index < percent * 20; index++) log.append(producerId, index % 2 ? 'abort' : 'data');
      expect(log.transactions.stableOffset(log.commitOffset)).toBe(log.expected(log.commitOffset).stableOffset);
      expect(log.transactions.lastMarkerOf(producerId).serial).toBe(
        entries.findLastIndex((entry) => entry.producerId === producerId && entry.kind !== 'data'),
      );
      const from = Math.floor((entries.length * percent) / 100);
      await expectAborted(log, from, from + 20);
    }
    await expectAborted(log, 0, entries.length);
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test('many aborts leave the checkpoint small, and a copy that starts late finds those that it needs', async () => {
  const log = new ModelLog();
  log.append(7, 'data');
  for (let count = 0; count < 100 * ABORTS_PER_PAGE; count++) {
    log.commitOffset = log.state.flushedOffset = log.entries.length;
    log.append(1, 'data');
    log.append(1, 'abort');
  }
  log.append(7, 'abort');
  const endOffset = log.entries.length;
  expect(log.state.derived.encode(endOffset).length).toBeLessThan(64 * 1024);
  expect(abortedInMemory(log, 5000, 5004)).toBeUndefined();
  expect(abortedInMemory(log, endOffset - 3, endOffset)).toHaveLength(2);
  await expectAborted(log, 5000, 5004);

  log.state.startOffset = 90_000;
  log.transactions.tidy(90_000, endOffset, endOffset);
  log.reload(90_000);
  for (const { batch } of log.entries.slice(90_000)) log.state.applyBatch(batch, 0, batchEndOffset(batch, 0) - 1);
  expect(log.transactions.stableOffset(endOffset)).toBe(endOffset);
  await expectAborted(log, 90_000, endOffset);
});

test('a log that recovery cuts below committed markers has their transactions open, and all earlier aborts', async () => {
  const log = new ModelLog();
  for (let count = 0; count < 4 * ABORTS_PER_PAGE; count++) {
    log.append(1, 'data');
    log.append(1, 'abort');
    log.commitOffset = log.entries.length;
  }
  log.transactions.tidy(0, log.commitOffset, 0);
  log.reload();
  log.cut(11);
  expect(log.transactions.stableOffset(11)).toBe(10);
  await expectAborted(log, 0, 11);
});

test('a producer with an open transaction is never forgotten', () => {
  const log = new ModelLog();
  log.append(1, 'data');
  log.append(2, 'data');
  log.append(2, 'commit');
  log.transactions.tidy(0, 3, 0);
  log.state.derived.forgetBefore(Infinity);
  expect(log.state.derived.summarize().map(({ producerId }) => producerId)).toEqual([1]);
});

test('sequences carry on across a marker, and start again when it raises the epoch', () => {
  const log = new ModelLog();
  const verdict = (epoch: number, sequence: number) => log.state.derived.judge(dataBatch(1, epoch, sequence)).kind;
  log.append(1, 'data');
  log.append(1, 'commit');
  expect([verdict(0, 0), verdict(0, 1), verdict(0, 2)]).toEqual(['duplicate', 'next', 'refused']);
  log.append(1, 'abort', 1);
  expect([verdict(0, 1), verdict(1, 0), verdict(1, 1)]).toEqual(['refused', 'next', 'refused']);
});

test('a consumer is told only of the aborted transactions in its reply, in the order in which it meets them', () => {
  const log = new ModelLog();
  for (const producerId of [1, 2, 3, 2, 1]) log.append(producerId, 'data');
  for (const producerId of [1, 2, 3]) log.append(producerId, 'abort');
  const chunks = log.entries.slice(3).map(({ batch }) => batch);
  expect(abortedAmong(chunks, abortedInMemory(log, 3, 8)!)).toMatchObject([
    { producerId: 2, firstOffset: 3 },
    { producerId: 1, firstOffset: 4 },
  ]);
});
