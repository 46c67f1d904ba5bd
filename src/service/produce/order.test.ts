import { expect, test } from 'vitest';
import { ZERO_UUID } from '../../../wire/codec.js';
import { ErrorCode } from '../../../wire/errors.js';
import { encodeBatch } from '../../../wire/records.js';
import { ProduceOrder } from './order.js';

const name = { topicName: 't', topicId: ZERO_UUID, index: 0 };
const batchOf = (options = {}) => encodeBatch([{ key: null, value: null, timestampMs: 0 }], options);
const sequenced = (baseSequence) => batchOf({ producerId: 7, producerEpoch: 0, baseSequence });
const partitionThat = (knows) => ({ producers: { knows: () => knows } });

test('batches that were sent before the client could know of a refusal are refused too', () => {
  const order = new ProduceOrder();
  order.refused(name, batchOf(), ErrorCode.NotEnoughReplicas, 0);
  const at = (position, index = 0) => order.inherited({ ...name, index }, partitionThat(false), batchOf(), position);
  expect([at(500), at(500, 1)]).toEqual([ErrorCode.NotEnoughReplicas, undefined]);
  order.answered(0, 1000);
  expect([at(999), at(1000)]).toEqual([ErrorCode.NotEnoughReplicas, undefined]);
});

test("an unknown producer's second batch cannot overtake its first, however late it arrives", () => {
  const order = new ProduceOrder();
  order.refused(name, sequenced(0), ErrorCode.NotLeaderOrFollower, 0);
  order.refused(name, sequenced(1), ErrorCode.NotLeaderOrFollower, 0);
  order.answered(0, 0);
  expect(order.inherited(name, partitionThat(false), sequenced(1), 50)).toBe(ErrorCode.NotLeaderOrFollower);
  expect(order.inherited(name, partitionThat(false), sequenced(0), 60)).toBeUndefined();
});

test('a producer whose first batch went to another leader meanwhile may go on', () => {
  const order = new ProduceOrder();
  order.refused(name, sequenced(0), ErrorCode.NotLeaderOrFollower, 0);
  order.answered(0, 0);
  expect(order.inherited(name, partitionThat(true), sequenced(1), 50)).toBeUndefined();
});

test('a refusal ends with its own reply, although the pipeline never runs empty', () => {
  const order = new ProduceOrder();
  const other = { ...name, index: 1 };
  order.refused(name, batchOf(), ErrorCode.NotEnoughReplicas, 0);
  order.refused(other, batchOf(), ErrorCode.NotEnoughReplicas, 100);
  order.answered(0, 200);
  expect(order.inherited(name, partitionThat(false), batchOf(), 200)).toBeUndefined();
  expect(order.inherited(other, partitionThat(false), batchOf(), 200)).toBe(ErrorCode.NotEnoughReplicas);
});
