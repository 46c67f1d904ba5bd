import { expect, test } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { encodeBatch } from '../../../wire/records.js';
import type { Partition } from '../../partition/partition.js';
import { Bag } from '../../platform/bag.js';
import { ManualClock } from '../../platform/testing/manual-clock.js';
import { Write } from '../write.js';
import { type ProduceHost, ProduceOperation } from './operation.js';
import { ProduceOrder } from './order.js';
import type { ProduceOptions } from './terms.js';

const nothing = (): void => {};
const BATCH = encodeBatch([{ key: null, value: Buffer.from('value'), timestampMs: 0 }]);

/** A request at place 1 of a connection whose request at place 0 is uploading. */
function behindAnUpload() {
  const share = { depart: nothing, charge: nothing, arrive: nothing, begin: nothing, end: nothing };
  const parts = {
    counters: { of: nothing, refused: nothing },
    scheduler: { shareOf: () => share },
    locator: { hint: nothing },
    access: { isUnrestricted: () => true },
    clock: new ManualClock(),
  };
  const host = { parts, waiting: new Bag(), latency: { whole: { observe: nothing } } } as unknown as ProduceHost;
  const order = new ProduceOrder();
  const uploading = { resume: nothing };
  order.line.join({ request: uploading, sizeBytes: 0, readOn: nothing });
  const write = new Write('topic', '', 0, BATCH);
  const options = { principal: { tenant: 'acme' }, order, streamPosition: 1, timeoutMs: 10 } as ProduceOptions;
  const operation = new ProduceOperation(host, [write], options, { readOn: nothing, finished: nothing });
  const inheritedAt = (place: number) => order.inherited(write, {} as Partition, BATCH, place);
  return { operation, write, line: order.line, uploading, inheritedAt };
}

test('a request that a quota refuses takes the later batches with it, and not an upload before it', () => {
  const { operation, write, line, uploading, inheritedAt } = behindAnUpload();
  operation.refuseAllForNow(ErrorCode.RequestTimedOut, 'It waited too long');
  expect(inheritedAt(0)).toBeUndefined();
  line.leave(uploading);
  expect([write.errorCode, inheritedAt(2)]).toEqual([ErrorCode.RequestTimedOut, ErrorCode.RequestTimedOut]);
  expect(line.isEmpty).toBe(true);
});

test('the timeout of a request does not fail an upload before it', () => {
  const { operation, inheritedAt } = behindAnUpload();
  operation.start();
  operation.expire(Infinity);
  expect(inheritedAt(0)).toBeUndefined();
});
