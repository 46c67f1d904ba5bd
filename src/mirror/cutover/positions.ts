// Groups' positions in copied topics, on this cluster's coordinators.
import { ErrorCode, errorName } from '../../../wire/errors.js';
import { isCopy } from '../../control/mirror-records.js';
import { matchFirst, UNFINISHED } from '../../coordinator/groups/deletion.js';
import type { GroupMachine } from '../../coordinator/groups/machine.js';
import { planCommit } from '../../coordinator/groups/offset-commit.js';
import { COPIED_EPOCH, type GroupKey, type GroupRecord, type StoredOffset } from '../../coordinator/groups/records.js';
import type { Decision } from '../../coordinator/state-machine.js';
import type { Procedure } from '../../replication/calls.js';
import type { Position, SourceGroup } from '../source/groups.js';
import { placeOf } from '../source/survey.js';
import type { CopyStatus } from '../status.js';
import { type CutoverParts, some, type Subject } from './parts.js';

const CALL_TIMEOUT_MS = 10_000;
const GROUPS_AT_ONCE = 64;
const POSITIONS_PER_CALL = 1000;
const AS_A_TOOL = { generationId: -1, memberId: '', groupInstanceId: null };

interface Order {
  readonly key: GroupKey;
  readonly mirrorId: string;
  readonly sinceMs: number;
  readonly positions: readonly Position[];
  /** Writes unchanged ones too, so that their retention starts anew. */
  readonly renews: boolean;
}

export interface HeldPosition {
  readonly offset: number;
  readonly metadata: string;
  /** Committed here since the mirror was made. */
  readonly isOwn: boolean;
}

/** What a group has here in one partition. */
export interface Holding {
  readonly held: HeldPosition | null;
  /** A member subscribes to the topic, and would take no notice of a new position. */
  readonly isRead: boolean;
}

interface Receipt {
  readonly errorCode: ErrorCode;
  readonly hasMoved: boolean;
  readonly isContested: boolean;
}

const receiptOf = (errorCode: ErrorCode): Receipt => ({ errorCode, hasMoved: false, isContested: false });

export interface GroupProgress {
  readonly copied: number;
  /** These have committed here, at or beyond the source's position, and keep their own. */
  readonly moved: readonly string[];
  /** These are reading here from another position than the one that they should be given. */
  readonly contested: readonly string[];
  readonly failed: readonly string[];
}

export function describeContest(contested: readonly string[]): string[] {
  const advice = 'Stop their members here until the offsets have been copied';
  return contested.length === 0
    ? []
    : [`These groups are reading here, and lack their position at the source: ${some(contested)}. ${advice}.`];
}

/** What becomes of a position of the source. */
export function fateOf(
  { held, isRead }: Holding,
  { offset, metadata }: Position,
  renews: boolean,
): 'copied' | 'same' | 'moved' | 'contested' {
  // A consumer that has read on here, and then stopped, must not be sent back by the position that it left behind.
  if (held?.isOwn === true && held.offset >= offset) return 'moved';
  if (held?.offset !== offset) return isRead ? 'contested' : 'copied';
  return renews || metadata !== held.metadata ? 'copied' : 'same';
}

export class Positions {
  private readonly askToWrite: Procedure<Order, Receipt>;
  private readonly askToRead: Procedure<Order, Holding[] | null>;

  constructor(private readonly parts: CutoverParts) {
    this.askToWrite = parts.calls.define('mirrorCommit', (order: Order) => this.writeHere(order));
    this.askToRead = parts.calls.define('mirrorPositions', (order: Order) =>
      this.withHoldings<Holding[] | null>(
        order,
        (reply) => ({ records: [], reply }),
        () => null,
      ),
    );
  }

  /** No position gets ahead of what `copies` have committed. */
  async copy(
    subject: Subject,
    groups: readonly SourceGroup[],
    copies: readonly CopyStatus[],
    renews: boolean,
  ): Promise<GroupProgress> {
    const ends = new Map(copies.map((copy) => [placeOf(copy), copy.endOffset]));
    const progress = { copied: 0, moved: [] as string[], contested: [] as string[], failed: [] as string[] };
    const copyOne = async ({ groupId, positions: all }: SourceGroup): Promise<void> => {
      const positions = all.flatMap((position) => {
        const endOffset = ends.get(placeOf(position));
        return endOffset === undefined ? [] : { ...position, offset: Math.min(position.offset, endOffset) };
      });
      if (positions.length === 0) return;
      let [hasMoved, isContested] = [false, false];
      for (let at = 0; at < positions.length; at += POSITIONS_PER_CALL) {
        const order = orderFor(subject, groupId, positions.slice(at, at + POSITIONS_PER_CALL), renews);
        const receipt = (await this.ask(this.askToWrite, order)) ?? receiptOf(ErrorCode.CoordinatorNotAvailable);
        if (receipt.errorCode !== ErrorCode.None)
          return void progress.failed.push(`${groupId} (${errorName(receipt.errorCode)})`);
        hasMoved ||= receipt.hasMoved;
        isContested ||= receipt.isContested;
      }
      if (isContested) progress.contested.push(groupId);
      else if (hasMoved) progress.moved.push(groupId);
      else progress.copied++;
    };
    for (let at = 0; at < groups.length; at += GROUPS_AT_ONCE)
      await Promise.all(groups.slice(at, at + GROUPS_AT_ONCE).map(copyOne));
    return progress;
  }

  /** What the group has here in the same partitions. Undefined if its coordinator does not answer. */
  async read(subject: Subject, groupId: string, positions: readonly Position[]): Promise<Holding[] | undefined> {
    const holdings: Holding[] = [];
    for (let at = 0; at < positions.length; at += POSITIONS_PER_CALL) {
      const order = orderFor(subject, groupId, positions.slice(at, at + POSITIONS_PER_CALL), false);
      const part = await this.ask(this.askToRead, order);
      if (!part) return undefined;
      holdings.push(...part);
    }
    return holdings;
  }

  private async ask<Answer>(procedure: Procedure<Order, Answer>, order: Order): Promise<Answer | undefined> {
    const { router, nodeId } = this.parts;
    const home = router.locate(order.key);
    // Any node can say why a group has no coordinator.
    return procedure(
      (typeof home === 'number' ? undefined : router.leaderOf(home)?.nodeId) ?? nodeId,
      order,
      CALL_TIMEOUT_MS,
    );
  }

  /** Decides in the operation that has looked, so no commit and no member comes between. */
  private async withHoldings<Reply>(
    order: Order,
    decide: (holdings: Holding[], machine: GroupMachine) => { records: readonly GroupRecord[]; reply: Reply },
    refusal: (errorCode: ErrorCode) => Reply,
  ): Promise<Reply> {
    const names = order.positions.map(({ topic }) => topic);
    const operation = (machine: GroupMachine): Decision<GroupRecord, Reply | typeof UNFINISHED> => {
      const group = machine.find(order.key);
      const matching = group && matchFirst<Reply>(group, names);
      if (matching !== undefined) return { records: [], reply: matching };
      return decide(this.holdingsOf(order, machine), machine);
    };
    for (;;) {
      const reply = await this.parts.router.write<Reply | typeof UNFINISHED>(order.key, operation, refusal);
      if (reply !== UNFINISHED) return reply;
    }
  }

  private holdingsOf({ key, positions, sinceMs }: Order, machine: GroupMachine): Holding[] {
    const standing = machine.standing(key);
    const isSubscribed = standing?.memberCount ? machine.find(key)!.subscriptionTest() : undefined;
    const heldOf = ({ offset, metadata, leaderEpoch, committedAtMs }: StoredOffset): HeldPosition => {
      return { offset, metadata, isOwn: leaderEpoch !== COPIED_EPOCH && committedAtMs >= sinceMs };
    };
    return positions.map(({ topic: name, index }) => {
      const topic = this.parts.view.topic(key.tenant, name);
      const stored = topic && standing?.offsets.get(topic.topicId)?.get(index);
      return { held: stored ? heldOf(stored) : null, isRead: topic !== undefined && isSubscribed?.(topic) === true };
    });
  }

  private async writeHere(order: Order): Promise<Receipt> {
    const { view, settings, clock, syncView } = this.parts;
    const { key, mirrorId, positions, renews } = order;
    if (renews) await syncView();
    return this.withHoldings<Receipt>(
      order,
      (holdings, machine) => {
        const fates = holdings.map((holding, at) => fateOf(holding, positions[at]!, renews));
        const commits = positions.flatMap((position, at) => {
          const { topic: name, index: partitionIndex, offset: committedOffset, metadata: committedMetadata } = position;
          const record = view.topic(key.tenant, name)?.record;
          // An order that was held up must change nothing after the promotion.
          const follows = record !== undefined && isCopy(record) && record.mirror!.mirrorId === mirrorId;
          if (!follows || fates[at] !== 'copied') return [];
          const commit = { partitionIndex, committedOffset, committedMetadata, committedLeaderEpoch: COPIED_EPOCH };
          return { topic: { name }, partitions: [commit] };
        });
        const { records, topics } = planCommit(key, commits, () => undefined, view, settings, clock.wallMs());
        const refused = topics.find(({ partitions }) => partitions[0]!.errorCode !== ErrorCode.None);
        const reply = {
          errorCode: refused?.partitions[0]!.errorCode ?? ErrorCode.None,
          hasMoved: fates.includes('moved'),
          isContested: fates.includes('contested'),
        };
        // No member is reading from a position that changes, so only the making of a new group can be refused.
        const isNew = records.length > 0 && machine.find(key) === undefined;
        const errorCode = isNew ? machine.commit(key, AS_A_TOOL, records).reply : ErrorCode.None;
        if (typeof errorCode === 'number' && errorCode !== ErrorCode.None)
          return { records: [], reply: receiptOf(errorCode) };
        return { records, reply };
      },
      receiptOf,
    );
  }
}

function orderFor(
  { tenant, record }: Subject,
  groupId: string,
  positions: readonly Position[],
  renews: boolean,
): Order {
  return { key: { tenant, groupId }, mirrorId: record.id, sinceMs: record.createdMs ?? 0, positions, renews };
}
