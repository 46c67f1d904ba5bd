import { expect } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { AddOffsetsToTxn } from '../../wire/generated/add-offsets-to-txn.js';
import { AddPartitionsToTxn } from '../../wire/generated/add-partitions-to-txn.js';
import { DescribeProducers } from '../../wire/generated/describe-producers.js';
import { DescribeTransactions } from '../../wire/generated/describe-transactions.js';
import { EndTxn } from '../../wire/generated/end-txn.js';
import { ListTransactions } from '../../wire/generated/list-transactions.js';
import { TxnOffsetCommit } from '../../wire/generated/txn-offset-commit.js';
import { WriteTxnMarkers } from '../../wire/generated/write-txn-markers.js';
import { uniqueName } from './deployment.js';
import type { Exercise } from './exercises.js';
import type { Probe } from './probe.js';
import type { TopicPartition } from './requests.js';
import { readCommitted, Transactor } from './transactor.js';
import { batchOf, first } from './values.js';

async function withOpenTransaction(probe: Probe, to: TopicPartition): Promise<Transactor> {
  const producer = await Transactor.start(probe, 1);
  await producer.write(to, producer.transactionalId);
  return producer;
}

export const TRANSACTION_EXERCISES: Exercise[] = [
  {
    api: AddPartitionsToTxn,
    async run(version, { probe, to }) {
      const producer = await Transactor.start(probe, 1);
      expect([await producer.add(to, version), await producer.produce(to, 'added')]).toEqual([0, 0]);
    },
  },
  {
    api: AddOffsetsToTxn,
    async run(version, { probe, to, groupId }) {
      const producer = await Transactor.start(probe, 1);
      expect([await producer.addGroup(groupId, version), await producer.commitOffset(groupId, to, 1)]).toEqual([0, 0]);
    },
  },
  {
    api: TxnOffsetCommit,
    async run(version, { probe, to }) {
      const [producer, groupId] = [await Transactor.start(probe, 1), uniqueName('versions-group')];
      await producer.addGroup(groupId);
      expect([await producer.commitOffset(groupId, to, 7, {}, version), await producer.end(true)]).toEqual([0, 0]);
      await producer.untilComplete();
      expect(await probe.committedOffset(groupId, to)).toBe(7);
    },
  },
  {
    api: EndTxn,
    async run(version, { probe, to }) {
      const producer = await withOpenTransaction(probe, to);
      expect([await producer.end(true, version), producer.producerEpoch]).toEqual([0, version >= 5 ? 1 : 0]);
      await producer.untilComplete();
      expect(await readCommitted(probe, to)).toContain(producer.transactionalId);
    },
  },
  {
    api: WriteTxnMarkers,
    async run(version, { probe, client, to }) {
      const producer = await withOpenTransaction(probe, to);
      await probe.append(to, batchOf([`after ${version}`]));
      const force = async (transactionResult: boolean, producerEpoch: number) => {
        const topics = [{ name: to.topic, partitionIndexes: [0] }];
        const markers = [{ ...producer.claim, producerEpoch, transactionResult, topics }];
        return first(first(first((await client.send(WriteTxnMarkers, version, { markers })).markers).topics).partitions)
          .errorCode;
      };
      expect(await force(true, 0)).toBe(ErrorCode.ClusterAuthorizationFailed);
      expect(await force(false, 1)).toBe(ErrorCode.InvalidProducerEpoch);
      expect(await readCommitted(probe, to)).not.toContain(`after ${version}`);
      expect(await force(false, 0)).toBe(ErrorCode.None);
      const texts = await readCommitted(probe, to);
      expect([texts.at(-1), texts.includes(producer.transactionalId)]).toEqual([`after ${version}`, false]);
    },
  },
  {
    api: DescribeProducers,
    async run(version, { probe, client, to }) {
      const { producerId } = await withOpenTransaction(probe, to);
      const reply = await client.send(DescribeProducers, version, {
        topics: [
          { name: to.topic, partitionIndexes: [0, 0, 9] },
          { name: 'a b', partitionIndexes: [0] },
        ],
      });
      expect(first(reply.topics).partitions).toMatchObject([
        {
          errorCode: 0,
          activeProducers: [{ producerId, producerEpoch: 0, lastSequence: 0, currentTxnStartOffset: 1 }],
        },
        { errorCode: ErrorCode.UnknownTopicOrPartition },
      ]);
      expect(reply.topics[1]?.partitions).toMatchObject([{ errorCode: ErrorCode.InvalidTopicException }]);
    },
  },
  {
    api: DescribeTransactions,
    async run(version, { probe, client, to }) {
      const { claim } = await withOpenTransaction(probe, to);
      const reply = await client.send(DescribeTransactions, version, {
        transactionalIds: [claim.transactionalId, 'nobody'],
      });
      expect(reply.transactionStates).toMatchObject([
        {
          ...claim,
          transactionState: 'Ongoing',
          transactionTimeoutMs: 60_000,
          topics: [{ topic: to.topic, partitions: [0] }],
        },
        { errorCode: ErrorCode.TransactionalIdNotFound },
      ]);
    },
  },
  {
    api: ListTransactions,
    async run(version, { probe, client, to }) {
      const { transactionalId, producerId } = await withOpenTransaction(probe, to);
      const producerIdFilters = [producerId, (await Transactor.start(probe, 1)).producerId];
      expect(
        await client.send(ListTransactions, version, { stateFilters: ['Ongoing', 'Asleep'], producerIdFilters }),
      ).toMatchObject({
        unknownStateFilters: ['Asleep'],
        transactionStates: [{ transactionalId, producerId, transactionState: 'Ongoing' }],
      });
      if (version < 2) return;
      const matching = (transactionalIdPattern: string) =>
        client.send(ListTransactions, version, { transactionalIdPattern });
      expect((await matching(transactionalId.replace('txn', 't.*'))).transactionStates).toMatchObject([
        { transactionalId },
      ]);
      expect((await matching('(')).errorCode).toBe(ErrorCode.InvalidRegularExpression);
    },
  },
];
