import { DescribeGroups, type DescribeGroupsResponse } from '../../../wire/generated/describe-groups.js';
import { Heartbeat } from '../../../wire/generated/heartbeat.js';
import { JoinGroup, type JoinGroupRequestInput, type JoinGroupResponse } from '../../../wire/generated/join-group.js';
import { LeaveGroup } from '../../../wire/generated/leave-group.js';
import { OffsetCommit, type OffsetCommitResponse } from '../../../wire/generated/offset-commit.js';
import { OffsetFetch } from '../../../wire/generated/offset-fetch.js';
import { SyncGroup, type SyncGroupResponse } from '../../../wire/generated/sync-group.js';
import { describeGroups } from '../../kafka/apis/describe-groups.js';
import { heartbeat } from '../../kafka/apis/heartbeat.js';
import { joinGroup } from '../../kafka/apis/join-group.js';
import { leaveGroup } from '../../kafka/apis/leave-group.js';
import { offsetCommit } from '../../kafka/apis/offset-commit.js';
import { offsetFetch } from '../../kafka/apis/offset-fetch.js';
import { syncGroup } from '../../kafka/apis/sync-group.js';
import { type Pending, valueOf } from './pending.js';
import type { Caller, TestNode } from './test-node.js';

export const SESSION_MS = 10_000;
export const REBALANCE_MS = 30_000;

export interface Claim {
  readonly memberId: string;
  readonly generationId: number;
  readonly groupInstanceId?: string | null;
}

/** How a tool commits. */
export const NO_MEMBER: Claim = { memberId: '', generationId: -1 };

export function protocols(...names: string[]): { name: string; metadata: Buffer }[] {
  return names.map((name) => ({ name, metadata: Buffer.from(`for ${name}`) }));
}

/** The requests of one group's clients. `send...` leaves the reply pending; the others wait for it. */
export class TestGroup {
  constructor(
    readonly node: TestNode,
    readonly groupId = 'billing',
    readonly caller: Caller = {},
  ) {}

  async answer<Value>(pending: Pending<Value>): Promise<Value> {
    await this.node.clock.advance(0);
    return valueOf(pending);
  }

  /** Unless told a version, a new dynamic member joins at the last that needs no id first. */
  sendJoin(request: JoinGroupRequestInput = {}, version?: number): Pending<JoinGroupResponse> {
    const defaults = {
      groupId: this.groupId,
      sessionTimeoutMs: SESSION_MS,
      rebalanceTimeoutMs: REBALANCE_MS,
      protocolType: 'consumer',
      protocols: protocols('range'),
    };
    const caller = { ...this.caller, version: version ?? (request.memberId || request.groupInstanceId ? 9 : 3) };
    return this.node.send(joinGroup, JoinGroup, { ...defaults, ...request }, caller);
  }

  join(request?: JoinGroupRequestInput, version?: number): Promise<JoinGroupResponse> {
    return this.answer(this.sendJoin(request, version));
  }

  sendSync(claim: Claim, shares: Record<string, string> = {}): Pending<SyncGroupResponse> {
    const assignments = Object.entries(shares).map(([memberId, text]) => ({ memberId, assignment: Buffer.from(text) }));
    return this.node.send(syncGroup, SyncGroup, { ...this.identity(claim), assignments }, this.caller);
  }

  sync(claim: Claim, shares?: Record<string, string>): Promise<SyncGroupResponse> {
    return this.answer(this.sendSync(claim, shares));
  }

  async heartbeat(claim: Claim): Promise<number> {
    return (await this.answer(this.node.send(heartbeat, Heartbeat, this.identity(claim), this.caller))).errorCode;
  }

  async leave(...members: { memberId?: string; groupInstanceId?: string | null }[]): Promise<number[]> {
    const pending = this.node.send(leaveGroup, LeaveGroup, { groupId: this.groupId, members }, this.caller);
    return (await this.answer(pending)).members.map((member) => member.errorCode);
  }

  sendCommit(claim: Claim, committedOffset: number, partitionIndex = 0, version = 9): Pending<OffsetCommitResponse> {
    const topics = [{ name: 'orders', partitions: [{ partitionIndex, committedOffset }] }];
    const request = { ...this.identity(claim), generationIdOrMemberEpoch: claim.generationId, topics };
    return this.node.send(offsetCommit, OffsetCommit, request, { ...this.caller, version });
  }

  async commit(claim: Claim, offset: number, partitionIndex?: number, version?: number): Promise<number | undefined> {
    return commitError(await this.answer(this.sendCommit(claim, offset, partitionIndex, version)));
  }

  async committed(partitionIndex = 0): Promise<number | undefined> {
    const request = { groupId: this.groupId, topics: [{ name: 'orders', partitionIndexes: [partitionIndex] }] };
    const reply = await this.answer(this.node.send(offsetFetch, OffsetFetch, request, { ...this.caller, version: 7 }));
    return reply.topics[0]?.partitions[0]?.committedOffset;
  }

  async describe(version = 5): Promise<DescribeGroupsResponse['groups'][number]> {
    const pending = this.node.send(
      describeGroups,
      DescribeGroups,
      { groups: [this.groupId] },
      { ...this.caller, version },
    );
    return valueOf({ value: (await this.answer(pending)).groups[0] });
  }

  async memberIds(): Promise<string[]> {
    return (await this.describe()).members.map((member) => member.memberId);
  }

  /** Brings an empty group to Stable. The first member leads, and member `i` is assigned "share i". */
  async form<const Requests extends readonly JoinGroupRequestInput[]>(
    ...requests: Requests
  ): Promise<{ [Index in keyof Requests]: Claim }> {
    await this.node.clock.settle();
    const joins = requests.map((request) => this.sendJoin(request));
    await this.node.clock.advance(0);
    const claims = joins.map((join, index) => ({
      memberId: valueOf(join).memberId,
      generationId: valueOf(join).generationId,
      groupInstanceId: requests[index]?.groupInstanceId ?? null,
    }));
    const shares = Object.fromEntries(claims.map(({ memberId }, index) => [memberId, `share ${index}`]));
    for (const [index, claim] of claims.entries()) this.sendSync(claim, index === 0 ? shares : {});
    await this.node.clock.settle();
    return claims as { [Index in keyof Requests]: Claim };
  }

  /** Lets time pass while these members heartbeat. */
  async keepAlive(durationMs: number, ...claims: Claim[]): Promise<void> {
    for (let leftMs = durationMs; leftMs > 0; leftMs -= SESSION_MS / 2) {
      for (const claim of claims) await this.heartbeat(claim);
      await this.node.clock.advance(Math.min(leftMs, SESSION_MS / 2));
    }
  }

  private identity({ memberId, generationId, groupInstanceId = null }: Claim): Claim & { groupId: string } {
    return { groupId: this.groupId, memberId, generationId, groupInstanceId };
  }
}

export function commitError(reply: OffsetCommitResponse | undefined): number | undefined {
  return reply?.topics[0]?.partitions[0]?.errorCode;
}
