// The members of a KIP-848 group, each on a connection of its own. They send heartbeats only during a rebalance.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { setMaxListeners } from 'node:events';
import type { WireClient } from '../../scripts/cluster/wire-client.js';
import {
  ConsumerGroupHeartbeat,
  type ConsumerGroupHeartbeatResponse,
} from '../../wire/generated/consumer-group-heartbeat.js';
import { expectCode } from '../timings/replies.js';

const TIMEOUT_MS = 120_000;
/** Between heartbeats when nothing is timed. */
const HURRIED_INTERVAL_MS = 200;

type Assignment = NonNullable<ConsumerGroupHeartbeatResponse['assignment']>['topicPartitions'];

interface Member {
  readonly client: WireClient;
  readonly memberId: string;
  epoch: number;
  partitions: number[];
  /** The assignment that its next heartbeat acknowledges. */
  unacknowledged: Assignment | null;
}

export class ConsumerGroup {
  readonly #members: Member[] = [];
  /** The partitions that have an owner. */
  readonly #owned = new Set<number>();

  constructor(
    private readonly groupId: string,
    private readonly topic: string,
    private readonly partitionCount: number,
  ) {}

  /** Admits the first members, sooner than their interval would. */
  form(clients: readonly WireClient[]): Promise<void> {
    this.#members.push(...clients.map(newMember));
    return this.#rebalance(() => 0, HURRIED_INTERVAL_MS);
  }

  /** The interval that the coordinator asks of the stable group. */
  intervalMs(): Promise<number> {
    return this.#heartbeat(this.#members[0]!);
  }

  /** Admits one more, while the others' next heartbeats are spread evenly over the interval. */
  add(client: WireClient, intervalMs: number): Promise<void> {
    this.#members.unshift(newMember(client));
    return this.#rebalance((index) => (intervalMs * index) / this.#members.length, Infinity);
  }

  async disband(): Promise<void> {
    const leave = async ({ client, memberId }: Member) => {
      const reply = await client.send(ConsumerGroupHeartbeat, 1, { groupId: this.groupId, memberId, memberEpoch: -1 });
      expectCode('ConsumerGroupHeartbeat', reply);
    };
    await Promise.all(this.#members.splice(0).map(leave));
  }

  async #rebalance(firstPauseMs: (index: number) => number, pauseMsMax: number): Promise<void> {
    const deadlineMs = performance.now() + TIMEOUT_MS;
    const ending = new AbortController();
    const { signal } = ending;
    setMaxListeners(0, signal);
    const takePart = async (member: Member, index: number) => {
      try {
        for (let pauseMs = firstPauseMs(index); ;) {
          if (pauseMs > 0) await sleep(pauseMs, undefined, { signal }).catch(() => {});
          if (signal.aborted) return;
          const intervalMs = await this.#heartbeat(member);
          if (this.#isStable()) return;
          if (performance.now() > deadlineMs) throw new Error(`${this.groupId} did not become stable`);
          // As real clients do, it acknowledges an assignment at once.
          pauseMs = member.unacknowledged === null ? Math.min(intervalMs, pauseMsMax) : 0;
        }
      } finally {
        ending.abort();
      }
    };
    await Promise.all(this.#members.map(takePart));
  }

  /** Every member has the same epoch and has acknowledged an even share, and every partition has an owner. */
  #isStable(): boolean {
    if (this.#owned.size < this.partitionCount) return false;
    const share = this.partitionCount / this.#members.length;
    return this.#members.every(
      ({ epoch, partitions, unacknowledged }) =>
        epoch === this.#members[0]!.epoch && unacknowledged === null && Math.abs(partitions.length - share) < 1,
    );
  }

  async #heartbeat(member: Member): Promise<number> {
    const { client, memberId, epoch, unacknowledged } = member;
    const news =
      epoch === 0
        ? { rebalanceTimeoutMs: TIMEOUT_MS, subscribedTopicNames: [this.topic], topicPartitions: [] }
        : { topicPartitions: unacknowledged };
    const reply = await client.send(ConsumerGroupHeartbeat, 1, {
      groupId: this.groupId,
      memberId,
      memberEpoch: epoch,
      ...news,
    });
    expectCode('ConsumerGroupHeartbeat', reply);
    member.epoch = reply.memberEpoch;
    member.unacknowledged = null;
    if (reply.assignment !== null) this.#assign(member, reply.assignment.topicPartitions);
    return reply.heartbeatIntervalMs;
  }

  #assign(member: Member, assignment: Assignment): void {
    const assigned = assignment.flatMap(({ partitions }) => partitions).sort((one, other) => one - other);
    if (assigned.join() === member.partitions.join()) return;
    for (const partition of member.partitions) this.#owned.delete(partition);
    for (const partition of assigned) {
      if (this.#owned.has(partition)) throw new Error(`partition ${partition} was given to a second member`);
      this.#owned.add(partition);
    }
    member.partitions = assigned;
    member.unacknowledged = assignment;
  }
}

function newMember(client: WireClient): Member {
  return { client, memberId: randomUUID(), epoch: 0, partitions: [], unacknowledged: null };
}
