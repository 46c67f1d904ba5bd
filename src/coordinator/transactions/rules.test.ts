import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { transactionRecordCodec } from './record-codec.js';
import {
  identityOf,
  listParticipants,
  NO_PARTICIPANTS,
  type ProducerIdentity,
  type TransactionalProducer,
} from './records.js';
import { add, end, initialize, PRODUCER_EPOCH_MAX, type Step, timeOut, TRANSACTION_PARTITIONS_MAX } from './rules.js';

const TOPIC_ID = 'AAAAAAAAAAAAAAAAAAAAAQ';

class Coordinated {
  lastProducerId = 0;
  readonly context = { wallMs: 5, newProducerId: () => ++this.lastProducerId };
  producer: TransactionalProducer;

  constructor(producerEpoch: number) {
    this.producer = { ...initialize(undefined, null, 1000, this.context).next!, producerEpoch };
  }

  take(step: Step): ErrorCode {
    this.producer = step.next ?? this.producer;
    return step.errorCode;
  }

  add(claim: ProducerIdentity, ...indexes: number[]): ErrorCode {
    const participants = indexes.map((index) => ({ topicId: TOPIC_ID, index }));
    return this.take(add(this.producer, { ...claim, participants, topicRevision: 1, isCheck: false }, this.context));
  }

  end(claim: ProducerIdentity, isCommit: boolean): ErrorCode {
    return this.take(end(this.producer, { ...claim, isCommit, raisesEpoch: true }, this.context));
  }

  init(claim: ProducerIdentity | null): ErrorCode {
    return this.take(initialize(this.producer, claim, 1000, this.context));
  }

  mark(): void {
    const { ended } = this.producer;
    this.producer = { ...this.producer, ended: ended && { ...ended, participants: NO_PARTICIPANTS } };
  }
}

test('the last epoch ends with a marker that fences it, and a new producer id that a retry is given too', () => {
  const id = new Coordinated(PRODUCER_EPOCH_MAX);
  const old = identityOf(id.producer);
  expect([id.add(old, 0), id.end(old, true), id.end(old, true), id.add(old, 0)]).toEqual([
    0,
    0,
    0,
    ErrorCode.ProducerFenced,
  ]);
  expect(id.producer).toMatchObject({
    producerId: 2,
    producerEpoch: 0,
    ended: { producerId: 1, producerEpoch: 32_767 },
  });
});

test.each([3, PRODUCER_EPOCH_MAX])('raising epoch %i can be retried, until a new instance starts', (epoch) => {
  const id = new Coordinated(epoch);
  const old = identityOf(id.producer);
  expect([id.init(old), id.init(old)]).toEqual([0, 0]);
  expect(id.producer).toMatchObject(
    epoch === 3 ? { producerId: 1, producerEpoch: 4 } : { producerId: 2, producerEpoch: 0 },
  );
  expect([id.init(null), id.init(old)]).toEqual([0, ErrorCode.ProducerFenced]);
});

test('a transaction has a limit of partitions', () => {
  const id = new Coordinated(0);
  const indexes = Array.from({ length: TRANSACTION_PARTITIONS_MAX }, (_, index) => index + 1);
  expect([id.add(id.producer, ...indexes), id.add(id.producer, 0)]).toEqual([0, ErrorCode.PolicyViolation]);
});

test('the record of a transaction with the most partitions, which every addition writes, is small', () => {
  const id = new Coordinated(0);
  id.add(id.producer, ...Array.from({ length: TRANSACTION_PARTITIONS_MAX }, (_, index) => index));
  const record = { key: { tenant: 'default', transactionalId: 'orders' }, value: id.producer };
  expect(transactionRecordCodec.encode(record).value!.length).toBeLessThan(4096);
});

test('a stored transaction has exactly the partitions that were added, and an addition changes no earlier state', () => {
  const requests = fc.array(fc.array(fc.oneof(fc.nat(70), fc.nat()), { minLength: 1 }), { minLength: 1 });
  const indexesOf = ({ open }: TransactionalProducer): number[] =>
    listParticipants(open?.participants ?? NO_PARTICIPANTS)
      .map(({ index }) => index)
      .sort((a, b) => a - b);
  const property = fc.property(requests, (requests) => {
    const id = new Coordinated(0);
    let added: number[] = [];
    for (const indexes of requests) {
      const before = id.producer;
      id.add(before, ...indexes);
      expect(indexesOf(before)).toEqual(added);
      added = [...new Set([...added, ...indexes])].sort((a, b) => a - b);
    }
    const record = { key: { tenant: 'default', transactionalId: 'orders' }, value: id.producer };
    const stored = transactionRecordCodec.decode(transactionRecordCodec.encode(record)).value!;
    expect([indexesOf(stored), stored.open!.participants.get(TOPIC_ID)!.size]).toEqual([added, added.length]);
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});

test('in version 2 no late request changes a later transaction, and no partition loses its marker', () => {
  const actions = fc.constantFrom('add', 'add', 'commit', 'abort', 'raise', 'start', 'timeout', 'mark');
  const property = fc.property(
    fc.array(fc.tuple(actions, fc.constantFrom(0, 0, 0, 1, 2), fc.nat(3)), { maxLength: 50, size: 'max' }),
    (script) => {
      const id = new Coordinated(PRODUCER_EPOCH_MAX - 3);
      const claims = [identityOf(id.producer)];
      for (const [action, age, index] of script) {
        const before = id.producer;
        const claim = claims[age] ?? claims[0]!;
        if (action === 'add') id.add(claim, index);
        else if (action === 'raise' || action === 'start') id.init(action === 'raise' ? claim : null);
        else if (action === 'commit' || action === 'abort') id.end(claim, action === 'commit');
        else if (action === 'mark') id.mark();
        else if (before.open !== null) id.take(timeOut(before, id.context));
        const after = id.producer;

        const isLate = claim !== claims[0] && ['add', 'commit', 'abort', 'raise'].includes(action);
        const isOwed = action !== 'mark' && (before.ended?.participants.size ?? 0) > 0;
        const hasClosed = before.open !== null && after.open === null;
        expect(isLate && after !== before).toBe(false);
        expect(isOwed && after.ended !== before.ended).toBe(false);
        expect(hasClosed && after.ended?.participants !== before.open.participants).toBe(false);
        expect(after.producerEpoch).toBeLessThanOrEqual(PRODUCER_EPOCH_MAX);
        const record = { key: { tenant: 'default', transactionalId: 'örders' }, value: after };
        expect(transactionRecordCodec.decode(transactionRecordCodec.encode(record))).toEqual(record);
        if (after.producerEpoch !== before.producerEpoch) claims.unshift(identityOf(after));
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 100 });
});
