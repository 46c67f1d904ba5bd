import type { PartitionInfo } from '../../src/control/view.js';
import { OFFSETS_TOPIC } from '../../src/service/group-router.js';
import { TRANSACTIONS_TOPIC } from '../../src/service/transactions.js';
import { SYSTEM_TENANT } from '../../src/tenancy/principal.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import { FindCoordinator } from '../../wire/generated/find-coordinator.js';
import { OffsetFetch } from '../../wire/generated/offset-fetch.js';
import type { Cluster } from '../cluster.js';
import { insist } from './admin.js';
import type { BatchShape } from './batches.js';
import { Requester } from './requester.js';
import { type Job, TransactionalProducer } from './transactional-producer.js';

const TRANSACTION_KEY_TYPE = 1;
const LAST_TIMEOUT_MS = 5000;

export async function drawJob(
  cluster: Cluster,
  transactionalId: string,
  outputs: readonly PartitionInfo[],
  drawShape: () => BatchShape,
): Promise<Job> {
  const { dice } = cluster.world;
  const internal = (name: string) => cluster.view?.topic(SYSTEM_TENANT, name)?.partitions[0];
  const request = { keyType: TRANSACTION_KEY_TYPE, coordinatorKeys: [transactionalId] };
  const coordinator = await insist(
    cluster,
    FindCoordinator,
    request,
    () => internal(OFFSETS_TOPIC) && internal(TRANSACTIONS_TOPIC),
  );
  const protocol = dice.pick(['original', 'second'] as const);
  return {
    transactionalId,
    protocol,
    isExposed: protocol === 'original' && dice.chance(0.25),
    lateChance: dice.pick([0, 0.05, 0.3]),
    outputs,
    coordinator,
    groupCoordinator: internal(OFFSETS_TOPIC)!,
    drawShape,
  };
}

/** Keeps an instance of a transactional id at work, and now and then starts another while the last one lives. */
export class Supervisor {
  private readonly started: TransactionalProducer[] = [];
  private readonly reader: Requester;
  private instanceCount = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly job: Job,
    private readonly isWanted: () => boolean,
    private readonly pauseMs: number,
  ) {
    this.reader = new Requester(cluster, `the reader of ${job.transactionalId}`, 0);
  }

  /** Half of the jobs end with a commit. The others leave what is open to its timeout. */
  async run(): Promise<void> {
    const { world } = this.cluster;
    const { dice } = world;
    const zombieChance = dice.pick([0, 0.1, 0.4]);
    const lives: Promise<unknown>[] = [];
    const reading = this.keepReading();
    let liveCount = 0;
    for (; this.isWanted(); await this.pause()) {
      if (liveCount > 0 && (liveCount > 2 || !dice.chance(zombieChance))) continue;
      liveCount++;
      lives.push(this.live().then(() => liveCount--));
    }
    await Promise.all([...lives, reading]);
    if (dice.chance(0.5)) while (!(await this.commitOnce()));
    await this.readOffset();
  }

  private async start(timeoutMs: number): Promise<TransactionalProducer> {
    const { cluster, job, started } = this;
    const name = `instance ${this.instanceCount++} of ${job.transactionalId}`;
    const producer = new TransactionalProducer(cluster, job, name, timeoutMs);
    const predecessors = [...started];
    if (!(await producer.init())) cluster.world.violate('errors are true', `${name} is refused an epoch`);
    for (const predecessor of predecessors) predecessor.isFenced = true;
    started.push(producer);
    return producer;
  }

  private async live(): Promise<void> {
    const producer = await this.start(this.cluster.world.dice.pick([40, 300, 1500]));
    while (this.isWanted() && (await this.transact(producer)));
    producer.requester.close();
  }

  /** Resolves to whether the instance lives on. */
  private async transact(producer: TransactionalProducer): Promise<boolean> {
    const { world, transactions } = this.cluster;
    const { dice } = world;
    const { transactionalId, protocol, isExposed } = this.job;
    if (dice.chance(0.5)) await this.pause();
    const transaction = transactions.begin(transactionalId, isExposed);
    const result = await producer.work(transaction, 0.08);
    if (dice.chance(0.25)) await this.pause();
    if (dice.chance(this.isWanted() ? 0.05 : 0.5)) return false;
    if (!(await producer.end(transaction, result === 'done' && dice.chance(0.65)))) return producer.init();
    if (protocol === 'second') return true;
    // A timeout or a successor would have raised the epoch.
    if (result === 'refused' && !isExposed)
      world.violate('errors are true', `${transaction.name} was open, yet a request in it was refused`);
    // Only a new epoch makes its sequences known again, and keeps late requests out of the next transaction.
    const isInDoubt = result !== 'done' || (producer.requester.hasStrays && !isExposed);
    return !isInDoubt || producer.init();
  }

  private async commitOnce(): Promise<boolean> {
    const { transactionalId, isExposed } = this.job;
    const producer = await this.start(LAST_TIMEOUT_MS);
    const transaction = this.cluster.transactions.begin(transactionalId, isExposed);
    return (await producer.work(transaction, 0)) === 'done' && producer.end(transaction, true);
  }

  private async keepReading(): Promise<void> {
    for (; this.isWanted(); await this.pause()) await this.readOffset();
  }

  private async readOffset(): Promise<void> {
    const { world, transactions } = this.cluster;
    const { transactionalId: groupId, groupCoordinator, outputs } = this.job;
    const { errorCode, body, askedMs } = await this.reader.ask({
      to: groupCoordinator,
      codec: OffsetFetch,
      version: 7,
      request: { groupId, requireStable: true, topics: [{ name: outputs[0]!.topic.name, partitionIndexes: [0] }] },
      errorOf: (response) => response.errorCode || response.topics[0]!.partitions[0]!.errorCode,
    });
    if (errorCode !== ErrorCode.None) world.violate('errors are true', `OffsetFetch got ${errorName(errorCode)}`);
    else transactions.readStable(groupId, body.topics[0]!.partitions[0]!.committedOffset, askedMs);
  }

  private pause(): Promise<void> {
    const { world } = this.cluster;
    return world.sleep(2 * this.pauseMs * world.dice.fraction());
  }
}
