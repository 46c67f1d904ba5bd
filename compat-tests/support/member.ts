import type { WireClient } from '../../scripts/cluster/wire-client.js';
import { ErrorCode } from '../../wire/errors.js';
import { DescribeGroups } from '../../wire/generated/describe-groups.js';
import { Heartbeat } from '../../wire/generated/heartbeat.js';
import { JoinGroup, type JoinGroupRequestInput } from '../../wire/generated/join-group.js';
import { LeaveGroup } from '../../wire/generated/leave-group.js';
import { SyncGroup } from '../../wire/generated/sync-group.js';
import { type Probe, succeeded } from './probe.js';
import { commitOffset, type TopicPartition } from './requests.js';
import { first } from './values.js';

export const JOIN_DEFAULTS = {
  sessionTimeoutMs: 60_000,
  rebalanceTimeoutMs: 60_000,
  // Not "consumer", so that the bytes below need not be a real subscription.
  protocolType: 'test',
  protocols: [{ name: 'plain', metadata: Buffer.from('subscription') }],
};

/** A group member played by hand, one request at a time, on a connection of its own. */
export class Member {
  client: WireClient;
  memberId = '';
  generationId = -1;
  readonly #groupId: string;
  readonly #overrides: JoinGroupRequestInput;

  static async connect(probe: Probe, groupId: string, overrides: JoinGroupRequestInput = {}): Promise<Member> {
    return new Member(await probe.connect((await probe.coordinator(groupId)).nodeId), groupId, overrides);
  }

  private constructor(client: WireClient, groupId: string, overrides: JoinGroupRequestInput) {
    this.client = client;
    this.#groupId = groupId;
    this.#overrides = overrides;
  }

  get #identity() {
    const { memberId, generationId } = this;
    return { groupId: this.#groupId, memberId, generationId, groupInstanceId: this.#overrides.groupInstanceId ?? null };
  }

  async joinOnce(version = 9) {
    const reply = await this.client.send(JoinGroup, version, {
      ...JOIN_DEFAULTS,
      ...this.#identity,
      ...this.#overrides,
    });
    if (reply.errorCode === ErrorCode.None) this.generationId = reply.generationId;
    if (reply.errorCode === ErrorCode.None || reply.errorCode === ErrorCode.MemberIdRequired)
      this.memberId = reply.memberId;
    return reply;
  }

  async join(version = 9) {
    const reply = await this.joinOnce(version);
    return reply.errorCode === ErrorCode.MemberIdRequired ? this.joinOnce(version) : reply;
  }

  /** The leader gives each member's assignment, as text. */
  sync(shares: [Member, string][] = [], version = 5) {
    const assignments = shares.map(([{ memberId }, text]) => ({ memberId, assignment: Buffer.from(text) }));
    return this.client.send(SyncGroup, version, {
      ...this.#identity,
      protocolType: 'test',
      protocolName: 'plain',
      assignments,
    });
  }

  /** Forms a stable group of one. */
  async settleAlone(): Promise<this> {
    succeeded(await this.join());
    succeeded(await this.sync([[this, 'everything']]));
    return this;
  }

  async heartbeat(version = 4): Promise<number> {
    return (await this.client.send(Heartbeat, version, this.#identity)).errorCode;
  }

  commit(of: TopicPartition, offset: number, generationId = this.generationId): Promise<number> {
    return commitOffset(this.client, this.#groupId, of, offset, { ...this.#identity, generationId });
  }

  async leave(version = 5): Promise<number> {
    const reply = await this.client.send(LeaveGroup, version, { ...this.#identity, members: [this.#identity] });
    return reply.errorCode || (version < 3 ? ErrorCode.None : first(reply.members).errorCode);
  }
}

export async function describeGroup(probe: Probe, groupId: string, version = 5) {
  const { client } = await probe.coordinator(groupId);
  return first((await client.send(DescribeGroups, version, { groups: [groupId] })).groups);
}
