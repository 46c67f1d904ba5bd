import { describe, expect, test } from 'vitest';
import { BatchFlag, stampBatch } from '../../wire/batch.js';
import { encodeBatch } from '../../wire/records.js';
import { encodeMarker } from '../../wire/transaction-marker.js';
import { KeyedLog, recordsOf } from './keyed-log.js';
import { Ledger } from './ledger.js';

function placed(batch: Buffer, offset: number): Buffer {
  stampBatch(batch, 0, offset, 0);
  return batch;
}

describe('a read_committed reading', () => {
  const producer = { producerId: 7, producerEpoch: 0 };
  const batchOf = (text: string) =>
    encodeBatch([{ key: null, value: Buffer.from(text), timestampMs: 1 }], {
      ...producer,
      flags: BatchFlag.Transactional,
    });
  const abort = encodeMarker({ ...producer, isCommit: false, coordinatorEpoch: 0, serial: 0 }, 0, [], 1);
  const log = [batchOf('aborted'), abort, batchOf('committed')].map(placed);
  const aborted = [{ ...producer, firstOffset: 0 }];
  const ledger = new Ledger(1);
  ledger.add(0, 0, log[0]!, false);
  ledger.add(0, 2, log[2]!, true);
  const read = (batches: Buffer[], listed: typeof aborted) => () => {
    const checker = ledger.newChecker();
    checker.accept(0, Buffer.concat(batches), listed);
    checker.finish();
  };

  test('passes with exactly what was committed', () => expect(read(log, aborted)).not.toThrow());

  test('fails if an abort is not listed', () => expect(read(log, [])).toThrow('offset 0: no such batch'));

  test('fails if a commit is listed as aborted', () =>
    expect(read(log, [...aborted, { ...producer, firstOffset: 2 }])).toThrow('left unread'));

  test('fails if a batch has changed', () =>
    expect(read(log.with(2, placed(batchOf('other'), 2)), aborted)).toThrow('offset 2: no such batch'));
});

describe('a reading of a compacted log', () => {
  const log = new KeyedLog(2);
  const records = [0, 100, 200].flatMap((offset) => recordsOf(placed(log.batchAt(offset), offset)));
  const latest = records.filter((record) => records.findLast(({ key }) => key!.equals(record.key!)) === record);
  const replicaOf = (kept: typeof records) => (fetchOffset: number) => {
    const record = kept.find(({ offset }) => offset >= fetchOffset)!;
    return Promise.resolve([placed(encodeBatch([record]), record.offset)]);
  };
  const verify = (kept: typeof records) => log.verifyCompacted(replicaOf(kept));

  test('passes with the latest record of each key', async () => {
    expect(await log.hasLastReplaced(replicaOf(latest))).toBe(false);
    await expect(verify(latest)).resolves.toBeUndefined();
  });

  test('neither ends the timing nor passes while the last replaced record is there', async () => {
    const replaced = records.findLast((record) => !latest.includes(record));
    const kept = records.filter((record) => record === replaced || latest.includes(record));
    expect(await log.hasLastReplaced(replicaOf(kept))).toBe(true);
    await expect(verify(kept)).rejects.toThrow('the offset');
  });

  test('fails if a key is lost', () => expect(verify(latest.slice(1))).rejects.toThrow('the offset'));

  test('fails if a value has changed', () =>
    expect(verify(latest.with(0, { ...latest[0]!, value: Buffer.from('other') }))).rejects.toThrow('has changed'));
});
