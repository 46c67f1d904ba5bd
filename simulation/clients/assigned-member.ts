import type { TopicInfo } from '../../src/control/view.js';
import { OFFSETS_TOPIC } from '../../src/service/group-router.js';
import { SYSTEM_TENANT } from '../../src/tenancy/principal.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import { ConsumerGroupHeartbeat } from '../../wire/generated/consumer-group-heartbeat.js';
import type { Ownership, Tenure } from '../checks/ownership.js';
import type { Cluster } from '../cluster.js';
import { Requester } from './requester.js';

const groupId = 'assigned';
const REBALANCE_TIMEOUT_MS = 1500;
const LEAVE_EPOCH = -1;
const DROPPED: readonly number[] = [ErrorCode.UnknownMemberId, ErrorCode.FencedMemberEpoch];

/** A consumer of the protocol in which the broker assigns (KIP-848). It is slow to give partitions up. */
export class AssignedMember {
  private readonly requester: Requester;
  private lifeCount = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly topic: TopicInfo,
    private readonly ownership: Ownership,
    private readonly name: string,
  ) {
    this.requester = new Requester(cluster, name, 0);
  }

  async run(isWanted: () => boolean, pauseMs: number): Promise<void> {
    while (isWanted()) await this.live(`${this.name}.${this.lifeCount++}`, isWanted, pauseMs);
  }

  /** Ends when the member leaves, vanishes or is dropped. */
  private async live(memberId: string, isWanted: () => boolean, pauseMs: number): Promise<void> {
    const { world } = this.cluster;
    const { dice } = world;
    let tenures: Tenure[] = [];
    let assigned: readonly number[] = [];
    let memberEpoch = 0;
    while (isWanted() && !dice.chance(0.1)) {
      if (dice.chance(0.6))
        for (const tenure of tenures) if (!assigned.includes(tenure.partition)) tenure.toMs = world.nowMs;
      const kept = tenures.filter(({ toMs }) => toMs === Infinity);
      const owned = kept.map(({ partition }) => partition);
      const { errorCode, body, askedMs } = await this.heartbeat(memberId, memberEpoch, owned);
      if (DROPPED.includes(errorCode)) return;
      if (errorCode !== ErrorCode.None) world.violate('errors are true', `${memberId} got ${errorName(errorCode)}`);
      for (const tenure of tenures) this.ownership.confirm(tenure, askedMs);
      ({ memberEpoch } = body);
      assigned = body.assignment?.topicPartitions.flatMap(({ partitions }) => partitions) ?? assigned;
      const gained = assigned.filter((partition) => !owned.includes(partition));
      tenures = [...kept, ...gained.map((partition) => ({ memberId, partition, fromMs: world.nowMs, toMs: Infinity }))];
      await world.sleep(2 * pauseMs * dice.fraction());
    }
    if (memberEpoch > 0 && dice.chance(0.85)) await this.heartbeat(memberId, LEAVE_EPOCH, []);
  }

  private heartbeat(memberId: string, memberEpoch: number, partitions: number[]) {
    const { name, topicId } = this.topic;
    return this.requester.ask({
      to: this.cluster.view!.topic(SYSTEM_TENANT, OFFSETS_TOPIC)!.partitions[0]!,
      codec: ConsumerGroupHeartbeat,
      version: 1,
      request: {
        groupId,
        memberId,
        memberEpoch,
        rebalanceTimeoutMs: REBALANCE_TIMEOUT_MS,
        subscribedTopicNames: [name],
        topicPartitions: partitions.length === 0 ? [] : [{ topicId, partitions }],
      },
      errorOf: ({ errorCode }) => errorCode,
    });
  }
}
