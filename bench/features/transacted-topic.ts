// A topic, and transactional producers that each write to one of its partitions.
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../scripts/cluster/wait.js';
import { BatchFlag } from '../../wire/batch.js';
import { ErrorCode } from '../../wire/errors.js';
import { AddPartitionsToTxn } from '../../wire/generated/add-partitions-to-txn.js';
import { EndTxn } from '../../wire/generated/end-txn.js';
import { InitProducerId } from '../../wire/generated/init-producer-id.js';
import { encodeBatch } from '../../wire/records.js';
import { Admin } from '../driver/admin.js';
import type { System } from '../systems.js';
import { askForCoordinators, type Connect, withConnections } from '../timings/connections.js';
import { produce } from '../timings/produce.js';
import { expectCode, only } from '../timings/replies.js';
import { Ledger } from './ledger.js';
import { readTo } from './read.js';

export const VALUE_BYTES = 1000;
const PARTITION_COUNT = 3;
const TIMEOUT_MS = 60_000;
/** The Java producer's first pause after CONCURRENT_TRANSACTIONS. Starting there would measure only the pause. */
const PAUSE_MS_MAX = 20;
/** A request's version chooses the protocol. */
const VERSIONS = { original: { produce: 9, end: 3 }, 'version 2': { produce: 12, end: 5 } };

export type Protocol = keyof typeof VERSIONS;

/** Runs one transaction of one batch. */
export type Transact = (recordCount: number, isCommitted: boolean) => Promise<void>;

export interface TransactedTopic {
  producers: Transact[];
  /** Reads it all with `read_committed`, and throws unless that gives exactly what was committed. */
  readBack(): Promise<void>;
  remove(): Promise<void>;
}

export async function createTransactedTopic(
  { addresses, topicSettings }: System,
  connect: Connect,
  { name, protocol, producerCount }: { name: string; protocol: Protocol; producerCount: number },
): Promise<TransactedTopic> {
  const admin = new Admin(addresses);
  const topic = await admin.createTopic(name, PARTITION_COUNT, topicSettings);
  const ledger = new Ledger(PARTITION_COUNT);
  const versions = VERSIONS[protocol];
  const value = randomBytes(VALUE_BYTES);

  const startProducer = async (index: number): Promise<Transact> => {
    const partition = index % PARTITION_COUNT;
    const { address } = topic.leaders.find(({ partitions }) => partitions.includes(partition))!;
    const destination = { leader: await connect(address), topic: name, partition };
    const transactionalId = `${name}-${index}`;
    const { coordinatorAddress, claim } = await initProducer(addresses[0]!, transactionalId);
    const coordinator = await connect(coordinatorAddress);
    let baseSequence = 0;
    const addPartition = async () => {
      const { resultsByTopicV3AndBelow: topics } = await coordinator.send(AddPartitionsToTxn, 3, {
        v3AndBelowTransactionalId: transactionalId,
        v3AndBelowProducerId: claim.producerId,
        v3AndBelowProducerEpoch: claim.producerEpoch,
        v3AndBelowTopics: [{ name, partitions: [partition] }],
      });
      return { errorCode: only('partitions', only('topics', topics).resultsByPartition).partitionErrorCode };
    };
    return async (recordCount, committed) => {
      const record = { key: null, value, timestampMs: Date.now() };
      const records = Array.from({ length: recordCount }, () => record);
      const batch = encodeBatch(records, { ...claim, baseSequence, flags: BatchFlag.Transactional });
      if (protocol === 'original') await succeed('AddPartitionsToTxn', addPartition);
      const { baseOffset } = await succeed('Produce', () =>
        produce(destination, batch, versions.produce, transactionalId),
      );
      const ended = await succeed('EndTxn', () => coordinator.send(EndTxn, versions.end, { ...claim, committed }));
      ledger.add(partition, baseOffset, batch, committed);
      if (protocol === 'original') baseSequence += recordCount;
      else Object.assign(claim, { producerId: ended.producerId, producerEpoch: ended.producerEpoch });
    };
  };

  const producers: Transact[] = [];
  while (producers.length < producerCount) producers.push(await startProducer(producers.length));
  return {
    producers,
    async readBack() {
      const checker = ledger.newChecker();
      await readTo(topic, ledger.endOffsets, checker);
      checker.finish();
    },
    remove: () => admin.deleteTopics([name]),
  };
}

/** Both systems create their transaction log on demand. */
function initProducer(address: string, transactionalId: string) {
  const init = async (connect: Connect) => {
    const coordinators = await askForCoordinators(await connect(address), 'transaction', [transactionalId]);
    const coordinatorAddress = coordinators.get(transactionalId)!;
    const request = { transactionalId, transactionTimeoutMs: TIMEOUT_MS };
    const reply = await (await connect(coordinatorAddress)).send(InitProducerId, 5, request);
    expectCode('InitProducerId', reply);
    const { producerId, producerEpoch } = reply;
    return { coordinatorAddress, claim: { transactionalId, producerId, producerEpoch } };
  };
  return waitFor(`a producer id for ${transactionalId}`, () => withConnections(init));
}

/** Repeats a request while the markers of the transaction before are on their way. Any other error is a failure. */
async function succeed<Reply extends { errorCode: number }>(api: string, send: () => Promise<Reply>): Promise<Reply> {
  const deadlineMs = performance.now() + TIMEOUT_MS;
  for (let pauseMs = 1; ; pauseMs = Math.min(2 * pauseMs, PAUSE_MS_MAX)) {
    const reply = await send();
    if (reply.errorCode !== ErrorCode.ConcurrentTransactions || performance.now() > deadlineMs) {
      expectCode(api, reply);
      return reply;
    }
    await sleep(pauseMs);
  }
}
