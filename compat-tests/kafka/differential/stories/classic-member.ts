import { ErrorCode } from '../../../../wire/errors.js';
import { Heartbeat, type HeartbeatRequestInput } from '../../../../wire/generated/heartbeat.js';
import { JoinGroup, type JoinGroupRequestInput } from '../../../../wire/generated/join-group.js';
import { LeaveGroup } from '../../../../wire/generated/leave-group.js';
import { SyncGroup, type SyncGroupRequestInput } from '../../../../wire/generated/sync-group.js';
import type { Session } from '../session.js';

/** A consumer's subscription, in version 0, to the given topics. */
export function subscription(...topics: string[]): Buffer {
  const names = topics.flatMap((topic) => [Buffer.of(0, topic.length), Buffer.from(topic)]);
  return Buffer.concat([Buffer.of(0, 0, 0, 0, 0, topics.length), ...names, Buffer.alloc(4)]);
}

export function protocols(...names: string[]) {
  return names.map((name) => ({ name, metadata: subscription(name) }));
}

/** A member of a classic group, on a connection of its own. It remembers only its id and generation. */
export class ClassicMember {
  memberId = '';
  generationId = -1;

  constructor(
    private readonly session: Session,
    readonly groupId: string,
    readonly name: string,
    private readonly groupInstanceId: string | null = null,
  ) {}

  get claim() {
    const { groupId, memberId, generationId, groupInstanceId } = this;
    return { groupId, memberId, generationId, groupInstanceId };
  }

  async join(label: string, changes: JoinGroupRequestInput = {}) {
    const usual = { sessionTimeoutMs: 60_000, rebalanceTimeoutMs: 60_000, protocolType: 'consumer' };
    const request = { ...this.claim, ...usual, protocols: protocols('range'), ...changes };
    const reply = await this.session.send(label, JoinGroup, request, { on: this.name });
    if (reply.errorCode === ErrorCode.None) this.generationId = reply.generationId;
    if (reply.errorCode === ErrorCode.None || reply.errorCode === ErrorCode.MemberIdRequired)
      this.memberId = reply.memberId;
    return reply;
  }

  /** Joins, asking for an id first if the version calls for that. */
  async enter(label: string, changes?: JoinGroupRequestInput): Promise<void> {
    if ((await this.join(label, changes)).errorCode === ErrorCode.MemberIdRequired) await this.join(label, changes);
  }

  sync(label: string, assignees: readonly ClassicMember[] = [], changes: SyncGroupRequestInput = {}) {
    const assignments = assignees.map(({ memberId, name }) => ({ memberId, assignment: Buffer.from(name) }));
    const request = { ...this.claim, protocolType: 'consumer', protocolName: 'range', assignments, ...changes };
    return this.session.send(label, SyncGroup, request, { on: this.name });
  }

  heartbeat(label: string, changes: HeartbeatRequestInput = {}) {
    return this.session.send(label, Heartbeat, { ...this.claim, ...changes });
  }

  untilRebalancing() {
    return this.session.until('rebalancing', Heartbeat, this.claim, ({ errorCode }) => errorCode !== ErrorCode.None);
  }

  leave(label: string, changes: HeartbeatRequestInput = {}) {
    const claim = { ...this.claim, ...changes };
    return this.session.send(label, LeaveGroup, { ...claim, members: [claim] });
  }
}
