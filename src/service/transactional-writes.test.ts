// The races that real processes reach only by luck, one order at a time.
import { expect, test } from 'vitest';
import { BatchFlag, stampBatch } from '../../wire/batch.js';
import { ErrorCode } from '../../wire/errors.js';
import { encodeBatch } from '../../wire/records.js';
import { MarkerWriter } from '../partition/marker-writer.js';
import type { CommitWaiter, Partition } from '../partition/partition.js';
import { ProducerState } from '../partition/producer-state.js';
import { systemClock } from '../platform/clock.js';
import { LogState } from '../storage/log-state.js';
import { ASK_COORDINATOR, judgeTransactional } from './transactional-writes.js';
import { Write } from './write.js';

const PRODUCER = { producerId: 7, producerEpoch: 0 };
const LOG_ID = 1;

/** A leader whose appends commit at once, and a producer of the original protocol, whose epoch tells nothing apart. */
function leading() {
  const state = new LogState(
    { logId: LOG_ID, topicId: '', partition: 0, replicaId: 1 },
    new ProducerState(systemClock),
  );
  const append = (batch: Buffer): void => {
    stampBatch(batch, 0, state.endOffset, 0);
    state.applyBatch(batch, 0, state.endOffset);
  };
  const partition = {
    info: { logId: LOG_ID, topic: { record: {} } },
    log: { state },
    producers: state.derived,
    leader: {},
    isWritable: true,
    append,
    awaitCommit: (waiter: CommitWaiter) => waiter.settle(ErrorCode.None),
  } as unknown as Partition;
  const markers = new MarkerWriter({ clock: systemClock, storage: { hasRoom: () => true, whenRoom() {} } });
  let baseSequence = 0;
  return {
    stableOffset: () => state.derived.transactions!.stableOffset(state.endOffset),
    mark: (serial: number, coordinatorEpoch = 1) =>
      markers.write(partition, { ...PRODUCER, isCommit: true, serial, coordinatorEpoch }),
    /** With the coordinator's word that the batch belongs to the transaction `serial`. */
    write(
      this: void,
      serial: number,
      { logId = LOG_ID, isCurrent = true, flags = BatchFlag.Transactional as number } = {},
    ) {
      const batch = encodeBatch([{ key: null, value: null, timestampMs: 1 }], { ...PRODUCER, baseSequence, flags });
      const write = new Write('orders', '', 0, batch);
      write.admission = { errorCode: ErrorCode.None, serial, logId, isCurrent };
      const objection = judgeTransactional(write, partition, { transactionalId: 'id', addsPartitions: false });
      if (objection !== undefined) return objection === ASK_COORDINATOR ? objection : objection.errorCode;
      append(batch);
      baseSequence++;
      return ErrorCode.None;
    },
  };
}

test('a batch that its own marker has overtaken is refused', async () => {
  const { write, mark, stableOffset } = leading();
  await mark(5);
  expect([write(5), stableOffset(), write(6)]).toEqual([ErrorCode.InvalidTxnState, 1, ErrorCode.None]);
});

test('a batch is not refused on the word of a coordinator that may have been replaced', async () => {
  const { write, mark } = leading();
  await mark(5);
  expect([write(5, { isCurrent: false }), write(6, { isCurrent: false })]).toEqual([ASK_COORDINATOR, ErrorCode.None]);
});

test('neither a repeated marker nor an old coordinator ends the next transaction', async () => {
  const { write, mark, stableOffset } = leading();
  write(5);
  await mark(5, 2);
  write(6);
  expect([await mark(5, 2), await mark(5, 3), await mark(6, 1), stableOffset()]).toEqual([
    0,
    0,
    ErrorCode.TransactionCoordinatorFenced,
    2,
  ]);
  expect([await mark(6, 2), stableOffset()]).toEqual([0, 4]);
});

test('what the coordinator said of a deleted topic does not hold for its namesake', () => {
  expect(leading().write(5, { logId: LOG_ID + 1 })).toBe(ASK_COORDINATOR);
});

test('a producer with an open transaction cannot write outside it', () => {
  const { write } = leading();
  expect([write(5), write(5, { flags: 0 })]).toEqual([ErrorCode.None, ErrorCode.InvalidTxnState]);
});
