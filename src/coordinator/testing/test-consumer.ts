import {
  ConsumerGroupDescribe,
  type ConsumerGroupDescribeResponse,
} from '../../../wire/generated/consumer-group-describe.js';
import {
  ConsumerGroupHeartbeat,
  type ConsumerGroupHeartbeatRequestInput,
  type ConsumerGroupHeartbeatResponse,
} from '../../../wire/generated/consumer-group-heartbeat.js';
import { consumerGroupDescribe } from '../../kafka/apis/consumer-group-describe.js';
import { consumerGroupHeartbeat } from '../../kafka/apis/consumer-group-heartbeat.js';
import type { TopicPartitions } from '../groups/consumer/partitions.js';
import { type Pending, valueOf } from './pending.js';
import { type Claim, REBALANCE_MS, type TestGroup } from './test-group.js';

type Request = ConsumerGroupHeartbeatRequestInput;
type Reply = ConsumerGroupHeartbeatResponse;

/** A member that uses the consumer protocol. It says everything in each heartbeat, and obeys the replies it hears. */
export class TestConsumer {
  epoch = 0;
  owned: readonly TopicPartitions[] = [];

  constructor(
    readonly group: TestGroup,
    readonly memberId: string,
    public settings: Request = {},
  ) {}

  get claim(): Claim {
    return { memberId: this.memberId, generationId: this.epoch };
  }

  /** Partition indexes, over all topics. */
  get indexes(): number[] {
    return this.owned.flatMap(({ partitions }) => partitions);
  }

  /** The reply is not obeyed. */
  send(overrides: Request = {}, version = 1): Pending<Reply> {
    const { group, memberId, epoch: memberEpoch, owned: topicPartitions } = this;
    const defaults = { groupId: group.groupId, rebalanceTimeoutMs: REBALANCE_MS, subscribedTopicNames: ['orders'] };
    const request = { ...defaults, memberId, memberEpoch, topicPartitions, ...this.settings, ...overrides };
    return group.node.send(consumerGroupHeartbeat, ConsumerGroupHeartbeat, request, { ...group.caller, version });
  }

  obey({ errorCode, memberEpoch, assignment }: Reply): void {
    if (errorCode !== 0) return;
    this.epoch = Math.max(0, memberEpoch);
    this.owned = memberEpoch < 0 ? [] : (assignment?.topicPartitions ?? this.owned);
  }

  async beat(overrides?: Request, version?: number): Promise<Reply> {
    const reply = await this.group.answer(this.send(overrides, version));
    this.obey(reply);
    return reply;
  }
}

/** Enough heartbeats for a rebalance: to be told, to acknowledge, and to take over. */
export async function converge(...consumers: TestConsumer[]): Promise<number[][]> {
  for (let round = 0; round < 4; round++) for (const consumer of consumers) await consumer.beat();
  return consumers.map(({ indexes }) => indexes);
}

export async function describeConsumers(group: TestGroup): Promise<ConsumerGroupDescribeResponse['groups'][number]> {
  const pending = group.node.send(consumerGroupDescribe, ConsumerGroupDescribe, { groupIds: [group.groupId] });
  return valueOf({ value: (await group.answer(pending)).groups[0] });
}
