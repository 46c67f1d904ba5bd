import assert from 'node:assert/strict';
import { ErrorCode } from '../../../wire/errors.js';
import type { JoinGroupResponse } from '../../../wire/generated/join-group.js';
import type { OffsetCommitResponse } from '../../../wire/generated/offset-commit.js';
import { type Pending, valueOf } from './pending.js';
import { type Claim, commitError, NO_MEMBER, protocols, TestGroup } from './test-group.js';
import { TestNode } from './test-node.js';

export const ACTION_WEIGHTS = {
  join: 3,
  sync: 2,
  commit: 5,
  zombie: 2,
  rebalance: 3,
  leave: 1,
  hold: 1,
  release: 1,
  wait: 2,
  crash: 2,
  reload: 1,
};
export type Action = keyof typeof ACTION_WEIGHTS;

/** Four clients, two of them static, doing anything at any time, and what they have been promised. */
export class Scenario {
  readonly group = new TestGroup(new TestNode({}, { sliceBytes: 150 }));
  readonly seen = { generations: 0, acknowledgements: 0, staleRefusals: 0, stableReloads: 0 };
  private readonly claims: Claim[] = [null, null, 'c', 'd'].map((id) => ({ ...NO_MEMBER, groupInstanceId: id }));
  private readonly pastClaims: Claim[] = [];
  private joins: { client: number; reply: Pending<JoinGroupResponse> }[] = [];
  private commits: { offset: number; isStale: boolean; reply: Pending<OffsetCommitResponse> }[] = [];
  private readonly rosters = new Map<number, string>();
  private newestGeneration = 0;
  private lastOffset = 0;
  private acknowledgedOffset = -1;
  private readonly refusedOffsets = new Set<number>();

  async step(action: Action, client: number, amount: number): Promise<void> {
    const { group } = this;
    const { node } = group;
    if (action === 'join') this.join(client, amount);
    if (action === 'sync') this.sync(client, amount);
    if (action === 'commit') this.commit(this.claimOf(client));
    if (action === 'zombie') this.commit(this.pastClaims.at(-1 - client * 3 - amount) ?? NO_MEMBER);
    if (action === 'hold') node.leadership.hold('commits');
    if (action === 'release') node.leadership.release();
    if (action === 'wait') await node.clock.advance(600 + amount * 4000);
    if (action === 'crash') node.reelect(amount);
    if (action === 'rebalance') await this.rebalance(amount);
    if (action === 'reload') await this.checkReload();
    if (action === 'leave') {
      await this.quiesce();
      await group.leave(this.claimOf(client));
    }
    await node.clock.turn();
    this.observe();
  }

  async checkReload(): Promise<void> {
    const { group } = this;
    await this.quiesce();
    const [description, offset] = [await group.describe(), await group.committed()];
    group.node.log.compact();
    await group.node.failOver();
    this.observe();
    assert.equal(await group.committed(), offset);
    assert.ok(offset !== undefined && offset >= this.acknowledgedOffset, 'an acknowledged offset was lost');
    assert.ok(!this.refusedOffsets.has(offset), 'a refused offset was stored');
    // Members that are still waiting for their first generation are not stored.
    if (description.groupState !== 'Stable' && description.groupState !== 'CompletingRebalance') return;
    const reloaded = await group.describe();
    assert.deepEqual(
      { ...reloaded, members: new Set(reloaded.members) },
      {
        ...description,
        members: new Set(description.members),
      },
    );
    this.seen.stableReloads += 1;
  }

  /** Every request has been answered by the time that leadership has ended. */
  checkNothingPending(): void {
    assert.deepEqual([...this.joins, ...this.commits], []);
  }

  private async quiesce(): Promise<void> {
    this.group.node.leadership.release();
    await this.group.node.clock.advance(0);
    this.observe();
  }

  private async rebalance(variant: number): Promise<void> {
    for (const client of this.claims.keys()) this.join(client, variant);
    await this.quiesce();
    for (const client of this.claims.keys()) this.sync(client, variant);
  }

  private claimOf(client: number): Claim {
    return valueOf({ value: this.claims[client] });
  }

  private join(client: number, variant: number): void {
    const { memberId, groupInstanceId } = this.claimOf(client);
    const restarts = variant === 2 && groupInstanceId !== null;
    const offered = variant === 1 ? protocols('sticky', 'range') : protocols('range', 'sticky');
    const reply = this.group.sendJoin({ memberId: restarts ? '' : memberId, groupInstanceId, protocols: offered });
    this.joins.push({ client, reply });
  }

  private sync(client: number, variant: number): void {
    const shares = this.claims.map(({ memberId }, index) => [memberId, 'x'.repeat((index + variant) % 3)] as const);
    this.group.sendSync(this.claimOf(client), Object.fromEntries(shares));
  }

  private commit(claim: Claim): void {
    const isStale = claim.generationId >= 0 && claim.generationId < this.newestGeneration;
    const offset = ++this.lastOffset;
    this.commits.push({ offset, isStale, reply: this.group.sendCommit(claim, offset) });
  }

  private observe(): void {
    for (const { client, reply } of this.joins) if (reply.value !== undefined) this.joined(client, reply.value);
    this.joins = this.joins.filter(({ reply }) => reply.value === undefined);
    for (const { offset, isStale, reply } of this.commits) {
      const errorCode = commitError(reply.value);
      if (errorCode === ErrorCode.None) {
        assert.ok(!isStale, 'a stale generation committed');
        this.acknowledgedOffset = Math.max(this.acknowledgedOffset, offset);
        this.seen.acknowledgements += 1;
      } else if (errorCode === ErrorCode.IllegalGeneration || errorCode === ErrorCode.UnknownMemberId) {
        this.refusedOffsets.add(offset);
        if (isStale) this.seen.staleRefusals += 1;
      }
    }
    this.commits = this.commits.filter(({ reply }) => reply.value === undefined);
  }

  private joined(client: number, { errorCode, memberId, generationId, members }: JoinGroupResponse): void {
    const { groupInstanceId } = this.claimOf(client);
    if (errorCode === ErrorCode.UnknownMemberId || errorCode === ErrorCode.FencedInstanceId) {
      this.claims[client] = { ...NO_MEMBER, groupInstanceId };
    }
    if (errorCode !== ErrorCode.None) return;
    this.claims[client] = { memberId, generationId, groupInstanceId };
    this.pastClaims.push(this.claimOf(client));
    this.newestGeneration = Math.max(this.newestGeneration, generationId);
    if (members.length === 0) return;
    // A static member's id starts with its instance id, and the rest changes when it restarts.
    const names = members.map((member) =>
      member.memberId.startsWith('app') ? member.memberId : member.memberId.charAt(0),
    );
    const roster = names.sort().join();
    assert.equal(roster, this.rosters.get(generationId) ?? roster, `generation ${generationId} was given twice`);
    this.rosters.set(generationId, roster);
    this.seen.generations += 1;
  }
}
