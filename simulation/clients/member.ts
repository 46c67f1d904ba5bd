import type { PartitionInfo } from '../../src/control/view.js';
import { OFFSETS_TOPIC } from '../../src/service/group-router.js';
import { SYSTEM_TENANT } from '../../src/tenancy/principal.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import { JoinGroup } from '../../wire/generated/join-group.js';
import { OffsetCommit } from '../../wire/generated/offset-commit.js';
import { OffsetFetch } from '../../wire/generated/offset-fetch.js';
import { SyncGroup } from '../../wire/generated/sync-group.js';
import type { GroupHistory } from '../checks/group-history.js';
import type { Cluster } from '../cluster.js';
import { Connection } from './connection.js';
import { backoffMs } from './producer.js';

const groupId = 'readers';
const TIMEOUT_MS = 1500;
const REBALANCE_TIMEOUT_MS = 300;
const MUST_REJOIN: readonly (number | undefined)[] = [
  ErrorCode.IllegalGeneration,
  ErrorCode.UnknownMemberId,
  ErrorCode.RebalanceInProgress,
];

/** A member of the one group. It commits offsets of one partition, now and then under a generation that has passed. */
export class Member {
  private memberId = '';
  /** The newest generation that the member id has joined. */
  private generation = -1;
  private isSynced = false;
  private joinCount = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly info: PartitionInfo,
    private readonly history: GroupHistory,
  ) {}

  /** Goes on while `isWanted`, and then until it has read the offset and committed once more. */
  async run(isWanted: () => boolean, pauseMs: number): Promise<void> {
    const { cluster } = this;
    const { world } = cluster;
    const coordinated = cluster.view!.topic(SYSTEM_TENANT, OFFSETS_TOPIC)!.partitions[0]!;
    const lastSteps = ['read', 'commit'];
    let connection: Connection | undefined;
    for (let failureCount = 0; lastSteps.length > 0;) {
      if (failureCount > 0 || connection === undefined || world.dice.chance(0.2))
        connection = Connection.to(cluster, cluster.rumouredLeader(coordinated), connection);
      const isLast = !isWanted();
      const step = isLast ? lastSteps[0] : world.dice.pick(['commit', 'commit', 'read', 'read', 'stale', 'join']);
      const joins = step !== 'read' && (step === 'join' || !this.isSynced);
      let errorCode: number | undefined;
      if (joins) errorCode = await this.join(connection);
      else if (step === 'read') errorCode = await this.read(connection);
      else errorCode = await this.commit(connection, step === 'stale' ? 1 : 0);
      world.trace?.(`a member's ${joins ? 'join' : step} at ${connection.machine.host} gets error ${errorCode}`);
      if (isLast && !joins && errorCode === ErrorCode.None) lastSteps.shift();
      failureCount = errorCode === ErrorCode.None || MUST_REJOIN.includes(errorCode) ? 0 : failureCount + 1;
      if (failureCount > 0) await world.sleep(backoffMs(cluster, failureCount));
      else if (!isLast && !joins) await world.sleep(2 * pauseMs * world.dice.fraction());
    }
  }

  async join(connection: Connection): Promise<number | undefined> {
    this.isSynced = false;
    // Metadata that changes makes every join start a new generation.
    const protocols = [{ name: 'range', metadata: Buffer.from(String(this.joinCount++)) }];
    const timeouts = { sessionTimeoutMs: 1000, rebalanceTimeoutMs: REBALANCE_TIMEOUT_MS };
    const request = { groupId, memberId: this.memberId, protocolType: 'plain', protocols, ...timeouts };
    const joined = (await connection.call(JoinGroup, 3, request, TIMEOUT_MS))?.body;
    if (joined?.errorCode !== ErrorCode.None) return this.heed(joined?.errorCode);
    const { memberId, generationId } = joined;
    if (generationId < this.generation)
      this.cluster.world.violate('generations only grow', `generation ${generationId} follows ${this.generation}`);
    this.memberId = memberId;
    this.generation = generationId;
    const synced = await connection.call(SyncGroup, 3, { groupId, generationId, memberId }, TIMEOUT_MS);
    this.isSynced = synced?.body.errorCode === ErrorCode.None;
    return this.heed(synced?.body.errorCode);
  }

  async commit(connection: Connection, generationsAgo: number): Promise<number | undefined> {
    const { history, info, memberId } = this;
    const commit = history.begin(this.generation - generationsAgo, this.generation);
    const partitions = [{ partitionIndex: info.index, committedOffset: commit.offset }];
    const topics = [{ name: info.topic.name, partitions }];
    const request = { groupId, memberId, generationIdOrMemberEpoch: commit.generation, topics };
    const reply = await connection.call(OffsetCommit, 7, request, TIMEOUT_MS);
    const errorCode = reply?.body.topics[0]!.partitions[0]!.errorCode;
    if (errorCode !== undefined) this.cluster.world.reach(`an offset commit got ${errorName(errorCode)}`);
    if (errorCode === ErrorCode.None) history.tookEffect(commit);
    else if (MUST_REJOIN.includes(errorCode)) history.refused(commit);
    return generationsAgo > 0 ? errorCode : this.heed(errorCode);
  }

  async read(connection: Connection): Promise<number | undefined> {
    const { info } = this;
    const sentMs = this.cluster.world.nowMs;
    const topics = [{ name: info.topic.name, partitionIndexes: [info.index] }];
    const reply = (await connection.call(OffsetFetch, 5, { groupId, topics }, TIMEOUT_MS))?.body;
    if (reply?.errorCode !== ErrorCode.None) return reply?.errorCode;
    const { errorCode, committedOffset } = reply.topics[0]!.partitions[0]!;
    if (errorCode === ErrorCode.None) this.history.read(committedOffset, sentMs);
    return errorCode;
  }

  private heed(errorCode: number | undefined): number | undefined {
    if (MUST_REJOIN.includes(errorCode)) this.isSynced = false;
    if (errorCode === ErrorCode.UnknownMemberId) {
      this.memberId = '';
      this.generation = -1;
    }
    return errorCode;
  }
}
