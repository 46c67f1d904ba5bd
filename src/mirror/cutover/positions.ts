// Groups' positions in copied topics, on this cluster's coordinators.
import { ErrorCode, errorName } from '../../../wire/errors.js';
import { isCopy } from '../../control/mirror-records.js';
import type { GroupStanding } from '../../coordinator/groups/describe.js';
import { planCommit } from '../../coordinator/groups/offset-commit.js';
import { COPIED_EPOCH, type GroupKey, type StoredOffset } from '../../coordinator/groups/records.js';
import type { Procedure } from '../../replication/calls.js';
import type { Position, SourceGroup } from '../source/groups.js';
import { placeOf } from '../source/survey.js';
import type { CopyStatus } from '../status.js';
import type { CutoverParts, Subject } from './parts.js';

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

interface Holding {
  readonly hasMembers: boolean;
  readonly held: readonly (HeldPosition | null)[];
}

export interface GroupProgress {
  readonly copied: number;
  /** These have members here, so their positions are their own. */
  readonly moved: readonly string[];
  readonly failed: readonly string[];
}

/** A consumer that has read on here, and then stopped, must not be sent back by the position that it left behind. */
export function shouldCopy(held: HeldPosition | null, { offset, metadata }: Position, renews: boolean): boolean {
  if (held === null) return true;
  return held.isOwn ? offset > held.offset : renews || offset !== held.offset || metadata !== held.metadata;
}

export class Positions {
  private readonly askToWrite: Procedure<Order, ErrorCode>;
  private readonly askToRead: Procedure<Order, Holding | null>;

  constructor(private readonly parts: CutoverParts) {
    this.askToWrite = parts.calls.define('mirrorCommit', (order: Order) => this.writeHere(order));
    this.askToRead = parts.calls.define('mirrorPositions', (order: Order) =>
      parts.router.read<Holding | null>(
        order.key,
        (machine) => this.holdingOf(order, machine.standing(order.key)),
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
    const progress = { copied: 0, moved: [] as string[], failed: [] as string[] };
    const copyOne = async ({ groupId, positions: all }: SourceGroup): Promise<void> => {
      const positions = all.flatMap((position) => {
        const endOffset = ends.get(placeOf(position));
        return endOffset === undefined ? [] : { ...position, offset: Math.min(position.offset, endOffset) };
      });
      if (positions.length === 0) return;
      let errorCode: ErrorCode = ErrorCode.None;
      for (let at = 0; at < positions.length && errorCode === ErrorCode.None; at += POSITIONS_PER_CALL) {
        const order = orderFor(subject, groupId, positions.slice(at, at + POSITIONS_PER_CALL), renews);
        errorCode = (await this.ask(this.askToWrite, order)) ?? ErrorCode.CoordinatorNotAvailable;
      }
      if (errorCode === ErrorCode.None) progress.copied++;
      else if (errorCode === ErrorCode.NonEmptyGroup) progress.moved.push(groupId);
      else progress.failed.push(`${groupId} (${errorName(errorCode)})`);
    };
    for (let at = 0; at < groups.length; at += GROUPS_AT_ONCE)
      await Promise.all(groups.slice(at, at + GROUPS_AT_ONCE).map(copyOne));
    return progress;
  }

  /** What the group has here in the same partitions. Undefined if its coordinator does not answer. */
  async read(subject: Subject, groupId: string, positions: readonly Position[]): Promise<Holding | undefined> {
    const holding = { hasMembers: false, held: [] as (HeldPosition | null)[] };
    for (let at = 0; at < positions.length; at += POSITIONS_PER_CALL) {
      const order = orderFor(subject, groupId, positions.slice(at, at + POSITIONS_PER_CALL), false);
      const part = await this.ask(this.askToRead, order);
      if (!part) return undefined;
      holding.hasMembers ||= part.hasMembers;
      holding.held.push(...part.held);
    }
    return holding;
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

  private holdingOf({ key, positions, sinceMs }: Order, standing: GroupStanding | undefined): Holding {
    const heldOf = ({ offset, metadata, leaderEpoch, committedAtMs }: StoredOffset): HeldPosition => {
      return { offset, metadata, isOwn: leaderEpoch !== COPIED_EPOCH && committedAtMs >= sinceMs };
    };
    const held = positions.map(({ topic, index }) => {
      const stored = standing?.offsets.get(this.parts.view.topic(key.tenant, topic)?.topicId ?? '')?.get(index);
      return stored === undefined ? null : heldOf(stored);
    });
    return { hasMembers: (standing?.memberCount ?? 0) > 0, held };
  }

  private async writeHere(order: Order): Promise<ErrorCode> {
    const { view, router, settings, clock, syncView } = this.parts;
    const { key, mirrorId, positions, renews } = order;
    if (renews) await syncView();
    return router.write<ErrorCode>(
      key,
      (machine) => {
        const { hasMembers, held } = this.holdingOf(order, machine.standing(key));
        if (hasMembers) return { records: [], reply: ErrorCode.NonEmptyGroup };
        const commits = positions.flatMap((position, at) => {
          const { topic: name, index: partitionIndex, offset: committedOffset, metadata: committedMetadata } = position;
          const record = view.topic(key.tenant, name)?.record;
          // An order that was held up must change nothing after the promotion.
          const follows = record !== undefined && isCopy(record) && record.mirror!.mirrorId === mirrorId;
          if (!follows || !shouldCopy(held[at]!, position, renews)) return [];
          const commit = { partitionIndex, committedOffset, committedMetadata, committedLeaderEpoch: COPIED_EPOCH };
          return { topic: { name }, partitions: [commit] };
        });
        const { records, topics } = planCommit(key, commits, () => undefined, view, settings, clock.wallMs());
        const refused = topics.find(({ partitions }) => partitions[0]!.errorCode !== ErrorCode.None);
        const reply = refused?.partitions[0]!.errorCode ?? ErrorCode.None;
        if (records.length === 0) return { records, reply };
        const decision = machine.commit(key, AS_A_TOOL, records);
        return decision.reply === ErrorCode.None ? { ...decision, reply } : decision;
      },
      (errorCode) => errorCode,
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
