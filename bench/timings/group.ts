// The members of a classic group, each on a connection of its own. They send heartbeats only to learn of a rebalance.
import type { WireClient } from '../../scripts/cluster/wire-client.js';
import { ErrorCode } from '../../wire/errors.js';
import { Heartbeat } from '../../wire/generated/heartbeat.js';
import { JoinGroup, type JoinGroupResponse } from '../../wire/generated/join-group.js';
import { LeaveGroup } from '../../wire/generated/leave-group.js';
import { SyncGroup } from '../../wire/generated/sync-group.js';
import { expectCode, expectEqual } from './replies.js';

const TIMEOUT_MS = 120_000;
/** About the size of a consumer's subscription to one topic, and of its assignment. */
const MEMBER_DATA_BYTES = 64;
const PROTOCOL = { protocolType: 'timings', protocols: [{ name: 'fixed', metadata: Buffer.alloc(MEMBER_DATA_BYTES) }] };

interface Member {
  client: WireClient;
  memberId: string;
}

export class Group {
  readonly #groupId: string;
  readonly #members: Member[] = [];
  #generationId = 0;

  constructor(groupId: string) {
    this.#groupId = groupId;
  }

  get size(): number {
    return this.#members.length;
  }

  /** Resolves once the new member and all others have their assignments. */
  async add(client: WireClient): Promise<void> {
    const offer = await this.#join({ client, memberId: '' });
    expectCode('JoinGroup', offer, ErrorCode.MemberIdRequired);
    const newcomer = { client, memberId: offer.memberId };
    const others = [...this.#members];
    this.#members.push(newcomer);
    await Promise.all([this.#joinAndSync(newcomer), this.#rejoin(others)]);
    this.#generationId++;
  }

  /** The latest members leave, and the rest rebalance. */
  async shrinkTo(size: number): Promise<void> {
    const leaving = this.#members.splice(size);
    const members = leaving.map(({ memberId }) => ({ memberId }));
    const reply = await leaving[0]!.client.send(LeaveGroup, 4, { groupId: this.#groupId, members });
    for (const result of [reply, ...reply.members]) expectCode('LeaveGroup', result);
    await this.#rejoin(this.#members);
    this.#generationId++;
  }

  /** One member watches for the rebalance to begin, so that the others need one heartbeat each and no interval. */
  async #rejoin(members: readonly Member[]): Promise<void> {
    if (members[0] === undefined) return;
    const deadlineMs = performance.now() + TIMEOUT_MS;
    while ((await this.#heartbeat(members[0])).errorCode === ErrorCode.None) {
      if (performance.now() > deadlineMs) throw new Error('the rebalance did not begin');
    }
    await Promise.all(
      members.map(async (member) => {
        expectCode('Heartbeat', await this.#heartbeat(member), ErrorCode.RebalanceInProgress);
        await this.#joinAndSync(member);
      }),
    );
  }

  async #joinAndSync(member: Member): Promise<void> {
    const { client, memberId } = member;
    const joined = await this.#join(member);
    const { generationId } = joined;
    expectCode('JoinGroup', joined);
    expectEqual('the generation', generationId, this.#generationId + 1);
    expectEqual('the members shown', joined.members.length, joined.leader === memberId ? this.size : 0);
    const assignmentOf = (id: string) => `${generationId} ${id}`.padEnd(MEMBER_DATA_BYTES);
    const assignments = joined.members.map(({ memberId: id }) => ({
      memberId: id,
      assignment: Buffer.from(assignmentOf(id)),
    }));
    const synced = await client.send(SyncGroup, 4, { groupId: this.#groupId, generationId, memberId, assignments });
    expectCode('SyncGroup', synced);
    expectEqual('an assignment', synced.assignment.toString(), assignmentOf(memberId));
  }

  #join({ client, memberId }: Member): Promise<JoinGroupResponse> {
    const timeouts = { sessionTimeoutMs: TIMEOUT_MS, rebalanceTimeoutMs: TIMEOUT_MS };
    return client.send(JoinGroup, 7, { groupId: this.#groupId, memberId, ...timeouts, ...PROTOCOL });
  }

  #heartbeat({ client, memberId }: Member): Promise<{ errorCode: number }> {
    return client.send(Heartbeat, 4, { groupId: this.#groupId, generationId: this.#generationId, memberId });
  }
}
