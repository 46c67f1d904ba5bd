import type { PartitionInfo } from '../src/control/view.js';
import { demand } from './checks/convergence.js';
import { GroupHistory } from './checks/group-history.js';
import { Ownership } from './checks/ownership.js';
import { createTopic, deleteRecords, deleteTopic } from './clients/admin.js';
import { AssignedMember } from './clients/assigned-member.js';
import type { BatchShape } from './clients/batches.js';
import { Consumer } from './clients/consumer.js';
import { Member } from './clients/member.js';
import { newProducerId, Producer } from './clients/producer.js';
import { changeQuotas } from './clients/quota-operator.js';
import { drawJob, Supervisor } from './clients/transactional-job.js';
import type { Cluster } from './cluster.js';
import type { Plan } from './plan.js';

/** The clients of one run. */
export class Workload {
  isWanted = true;
  private readonly producers: Producer[] = [];
  private readonly unfinished = new Set<{ readonly name: string }>();

  constructor(
    private readonly cluster: Cluster,
    private readonly plan: Plan,
  ) {}

  /** Resolves once the topic exists and the clients are at work. */
  async start(): Promise<void> {
    const { cluster, plan } = this;
    const { dice } = cluster.world;
    const { partitions } = await createTopic(cluster, 'main', plan.partitionCount, plan.topicConfig);
    const producerIds = new Set<number>();
    for (const info of [...partitions, ...dice.some(partitions, 0.5)]) {
      const producerId = dice.chance(0.7) ? await newProducerId(cluster) : -1;
      if (producerIds.has(producerId))
        cluster.world.violate('producer ids are unique', `${producerId} was given twice`);
      if (producerId >= 0) producerIds.add(producerId);
      this.producers.push(new Producer(cluster, info, producerId));
    }
    const isWanted = (): boolean => this.isWanted;
    const pauseMs = (5 * plan.stormMs) / plan.batchCount;
    this.track('the producers', this.offerBatches());
    const hasTransactions = plan.transactionalIdCount > 0;
    for (let index = 0; index < plan.transactionalIdCount; index++) {
      const job = drawJob(cluster, `job ${index}`, partitions, () => this.drawShape());
      const work = job.then((drawn) => new Supervisor(cluster, drawn, isWanted, pauseMs / 2).run());
      this.track('a transactional producer', work);
    }
    if (plan.keyCount === 0 && dice.chance(0.15))
      this.track('a deleter of records', this.deleteOldRecords(partitions, pauseMs));
    for (const info of dice.some(partitions, 0.6))
      this.track(
        'a consumer',
        new Consumer(cluster, info, hasTransactions && dice.chance(0.8)).run(isWanted, pauseMs / 2),
      );
    const history = new GroupHistory(cluster.world);
    for (let count = dice.pick([0, 0, 0, 1, 1, 2]); count > 0; count--)
      this.track('a group member', new Member(cluster, partitions[0]!, history).run(isWanted, pauseMs / 2));
    const ownership = new Ownership(cluster.world);
    for (let count = dice.chance(0.15) ? dice.integer(2, 3) : 0; count > 0; count--) {
      const member = new AssignedMember(cluster, partitions[0]!.topic, ownership, `member ${count}`);
      this.track('a member of a consumer group', member.run(isWanted, pauseMs / 4));
    }
    if (dice.chance(0.12)) this.track('an administrator', this.churnTopics(pauseMs));
    if (plan.hasQuotas) this.track('an operator of quotas', changeQuotas(cluster, isWanted, plan.stormMs / 2));
  }

  /** Every client must get to the end of its work. Some runs write no more, so that recovery cannot lean on traffic. */
  async finish(): Promise<void> {
    const { cluster, producers, unfinished } = this;
    const { dice } = cluster.world;
    this.isWanted = false;
    const staysQuiet = dice.chance(0.3);
    for (const producer of producers) {
      if (staysQuiet) producer.abandon();
      else producer.offer(this.drawShape());
    }
    await demand(cluster, () => {
      const name = producers.some(({ isDone }) => !isDone) ? 'a producer' : [...unfinished][0]?.name;
      return name && `${name} cannot finish`;
    });
  }

  private track(name: string, work: Promise<void>): void {
    const entry = { name };
    this.unfinished.add(entry);
    this.cluster.world.spawn(work.then(() => this.unfinished.delete(entry)));
  }

  private async offerBatches(): Promise<void> {
    const { world } = this.cluster;
    const { stormMs, batchCount } = this.plan;
    const burstMax = world.dice.pick([1, 3, 8]);
    for (let left = 2 * batchCount; left > 0 && this.isWanted;) {
      const burst = world.dice.integer(1, burstMax);
      for (let count = 0; count < burst; count++) world.dice.pick(this.producers).offer(this.drawShape());
      left -= burst;
      await world.sleep((3 * world.dice.fraction() * burst * stormMs) / batchCount);
    }
  }

  /** Creates a topic, writes to it and deletes it, over and over under one name. */
  private async churnTopics(pauseMs: number): Promise<void> {
    const { cluster } = this;
    const { world } = cluster;
    while (this.isWanted) {
      const topic = await createTopic(cluster, 'passing', world.dice.integer(1, 2), this.plan.tierConfig);
      const producers = topic.partitions.map((info: PartitionInfo) => new Producer(cluster, info, -1));
      for (const producer of [...producers, ...producers]) producer.offer(this.drawShape());
      await world.sleep(world.dice.scale(5, 500));
      for (const info of topic.partitions) cluster.historyOf(info).isBeingDeleted = true;
      await deleteTopic(cluster, topic);
      world.reach('a topic was deleted');
      for (const producer of producers) producer.abandon();
      await world.sleep(pauseMs);
    }
  }

  private async deleteOldRecords(partitions: readonly PartitionInfo[], pauseMs: number): Promise<void> {
    const { cluster } = this;
    const { world } = cluster;
    while (this.isWanted) {
      const info = world.dice.pick(partitions);
      await deleteRecords(cluster, info, world.dice.integer(0, cluster.historyOf(info).endOffset));
      await world.sleep(2 * pauseMs * world.dice.fraction());
    }
  }

  private drawShape(): BatchShape {
    const { world, clientClock } = this.cluster;
    const recordCount = world.dice.integer(1, 3);
    const { keyCount } = this.plan;
    const drawKey = () => ({ name: `key ${world.dice.integer(1, keyCount)}`, isDeleted: world.dice.chance(0.5) });
    return {
      recordCount,
      keys: keyCount === 0 ? undefined : Array.from({ length: recordCount }, drawKey),
      fillerBytes: Math.floor(this.plan.batchBytesMax * world.dice.fraction() ** 2),
      timestampMs: clientClock.wallMs() - world.dice.integer(0, 50),
    };
  }
}
