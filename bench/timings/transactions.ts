import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../scripts/cluster/wait.js';
import type { WireClient } from '../../scripts/cluster/wire-client.js';
import { BatchFlag } from '../../wire/batch.js';
import { ErrorCode } from '../../wire/errors.js';
import { AddPartitionsToTxn } from '../../wire/generated/add-partitions-to-txn.js';
import { EndTxn } from '../../wire/generated/end-txn.js';
import { FindCoordinator } from '../../wire/generated/find-coordinator.js';
import { InitProducerId } from '../../wire/generated/init-producer-id.js';
import { Produce } from '../../wire/generated/produce.js';
import { encodeBatch } from '../../wire/records.js';
import { Admin, type Topic } from '../driver/admin.js';
import { median } from '../report.js';
import type { System } from '../systems.js';
import { cpuSeconds } from '../usage.js';
import { untilCompiled } from '../warm-up.js';
import { type Connect, withConnections } from './connections.js';
import { expectCode, expectEqual, only } from './replies.js';
import type { Effort, Figure } from './timing.js';

const TOPIC = 'timings-transactions';
const PARTITION_COUNT = 12;
const PRODUCER_COUNT = 50;
const VALUE = Buffer.alloc(1024, 'x');
const PROTOCOLS = [
  { label: 'original protocol', addsPartitions: true, produceVersion: 9, endVersion: 3 },
  { label: 'version 2', addsPartitions: false, produceVersion: 12, endVersion: 5 },
] as const;
type Protocol = (typeof PROTOCOLS)[number];

interface Producer {
  readonly transactionalId: string;
  readonly coordinator: WireClient;
  readonly leader: WireClient;
  readonly partition: number;
  producerId: number;
  producerEpoch: number;
  sequence: number;
  commitCount: number;
}

export function timeTransactions(
  system: System,
  { warmMs, warmMsMax, measureMs, roundCount }: Effort,
): Promise<Figure[]> {
  return withConnections(async (connect) => {
    const admin = new Admin(system.addresses);
    const topic = await admin.createTopic(TOPIC, PARTITION_COUNT, system.topicSettings);
    const figures: Figure[] = [];
    let commitCount = 0;
    for (const protocol of PROTOCOLS) {
      const all: Producer[] = [];
      while (all.length < PRODUCER_COUNT)
        all.push(await startProducer(topic, `${protocol.label} ${all.length}`, all.length, connect));
      for (const producers of [all, all.slice(0, 1)]) {
        await untilCompiled(system, warmMsMax, () => commitFor(system, producers, protocol, warmMs));
        const windows = [];
        while (windows.length < roundCount) windows.push(await commitFor(system, producers, protocol, measureMs));
        const load = `${protocol.label}, ${producers.length === 1 ? '1 producer' : `${producers.length} producers`}`;
        figures.push({
          name: `transactions, ${load}`,
          unit: 'per second',
          value: median(windows.map(({ perSecond }) => perSecond)),
        });
        if (producers === all)
          figures.push({
            name: `broker CPU per transaction, ${load}`,
            unit: 'µs',
            value: median(windows.map(({ cpuUs }) => cpuUs)),
          });
      }
      for (const producer of all) commitCount += producer.commitCount;
    }
    await waitFor('a record and a marker for each transaction', async () => {
      const offsetCount = (await admin.endOffsets(topic)).reduce((sum, offset) => sum + offset, 0);
      expectEqual('offsets taken', offsetCount, 2 * commitCount);
      return true;
    });
    await admin.deleteTopics([TOPIC]);
    return figures;
  });
}

function startProducer(
  { leaders }: Topic,
  transactionalId: string,
  index: number,
  connect: Connect,
): Promise<Producer> {
  const partition = index % PARTITION_COUNT;
  // Both systems create their transactions topic on demand.
  return waitFor('a transaction coordinator', async () => {
    const leader = await connect(leaders.find(({ partitions }) => partitions.includes(partition))!.address);
    const found = await leader.send(FindCoordinator, 3, { key: transactionalId, keyType: 1 });
    expectCode('FindCoordinator', found);
    const coordinator = await connect(`${found.host}:${found.port}`);
    const reply = await coordinator.send(InitProducerId, 4, { transactionalId, transactionTimeoutMs: 60_000 });
    expectCode('InitProducerId', reply);
    const { producerId, producerEpoch } = reply;
    return { transactionalId, coordinator, leader, partition, producerId, producerEpoch, sequence: 0, commitCount: 0 };
  });
}

async function commitFor({ pids }: System, producers: readonly Producer[], protocol: Protocol, durationMs: number) {
  const cpuSecondsBefore = cpuSeconds(pids);
  const startMs = performance.now();
  let count = 0;
  await Promise.all(
    producers.map(async (producer) => {
      for (; performance.now() - startMs < durationMs; count++) await commitOne(producer, protocol);
    }),
  );
  return {
    perSecond: count / ((performance.now() - startMs) / 1000),
    cpuUs: ((cpuSeconds(pids) - cpuSecondsBefore) * 1e6) / count,
  };
}

async function commitOne(producer: Producer, { addsPartitions, produceVersion, endVersion }: Protocol): Promise<void> {
  const { transactionalId, producerId, producerEpoch, partition, coordinator, leader } = producer;
  if (addsPartitions) {
    await whenFree('AddPartitionsToTxn', async () => {
      const { resultsByTopicV3AndBelow: topics } = await coordinator.send(AddPartitionsToTxn, 3, {
        v3AndBelowTransactionalId: transactionalId,
        v3AndBelowProducerId: producerId,
        v3AndBelowProducerEpoch: producerEpoch,
        v3AndBelowTopics: [{ name: TOPIC, partitions: [partition] }],
      });
      return { errorCode: only('partitions', only('topics', topics).resultsByPartition).partitionErrorCode };
    });
  }
  const options = { producerId, producerEpoch, baseSequence: producer.sequence++, flags: BatchFlag.Transactional };
  const records = encodeBatch([{ key: null, value: VALUE, timestampMs: Date.now() }], options);
  const topicData = [{ name: TOPIC, partitionData: [{ index: partition, records }] }];
  await whenFree('Produce', async () => {
    const reply = await leader.send(Produce, produceVersion, {
      transactionalId,
      acks: -1,
      timeoutMs: 30_000,
      topicData,
    });
    return only('partitions', only('topics', reply.responses).partitionResponses);
  });
  const ending = { transactionalId, producerId, producerEpoch, committed: true };
  const ended = await whenFree('EndTxn', () => coordinator.send(EndTxn, endVersion, ending));
  if (ended.producerId >= 0)
    Object.assign(producer, { producerId: ended.producerId, producerEpoch: ended.producerEpoch, sequence: 0 });
  producer.commitCount++;
}

/** Real clients back off for 20 ms or more while Kafka writes markers. This waits the least that a timer can. */
async function whenFree<Reply extends { errorCode: number }>(api: string, send: () => Promise<Reply>): Promise<Reply> {
  let reply = await send();
  while (reply.errorCode === ErrorCode.ConcurrentTransactions) reply = await sleep(1).then(send);
  expectCode(api, reply);
  return reply;
}
