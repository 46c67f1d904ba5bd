// Gathers the messages of one fetch from a member's partitions: first what is due again, then fresh records.
import { BATCH_HEADER_BYTES, stampBatch } from '../../../wire/batch.js';
import { ErrorCode, errorName } from '../../../wire/errors.js';
import { encodeBatch } from '../../../wire/records.js';
import { markAsReferring } from '../../../wire/references.js';
import type { ClusterView } from '../../control/view.js';
import { placeOf } from '../../coordinator/groups/pending-offsets.js';
import type { GroupKey } from '../../coordinator/groups/records.js';
import type { Principal } from '../../tenancy/principal.js';
import type { Redelivery } from '../retries.js';
import type { Gap, PartitionError } from '../topic-reads.js';
import { CutoverGate, GATE_REVIEW_MS, type GateParts } from './cutover-gate.js';
import type { Seat } from './members.js';
import { overheadOf, type Passage } from './message-writer.js';
import { Cursor, type Handover, type Session } from './session.js';
import type { Portion, Supply } from './supply.js';

/** A read of less is not worth its round trip. What does not fit the reply is kept for the next. */
const READ_BYTES_MIN = 128 * 1024;
const BUSY = { sizeBytes: 32 * 1024, durationMs: 1000 } as const;

export interface GatheringParts extends GateParts {
  readonly view: ClusterView;
}

interface Taken {
  readonly cursor: Cursor;
  readonly supply: Supply;
  readonly portion: Portion;
}

export class Gathering {
  readonly passages: Passage[] = [];
  /** The supplies that the passages have used up. */
  readonly spent: Supply[] = [];
  readonly skipped: Gap[] = [];
  errors: PartitionError[] = [];
  sizeBytes = 0;
  /** The last round found no message, but another may at once. */
  isUnfinished = false;
  /** It read records that it could not set aside, and would only read them again. */
  isStuck = false;

  constructor(
    private readonly parts: GatheringParts,
    private readonly principal: Principal,
    private readonly key: GroupKey,
    private readonly session: Session,
    private readonly handover: Handover,
    private readonly maxBytes: number,
  ) {}

  /** Waits up to `waitMs` if there is nothing. */
  async round(seat: Seat, waitMs: number, signal: AbortSignal): Promise<ErrorCode> {
    const { retries } = this.parts;
    const { key } = this;
    const { memberId } = seat.member;
    this.isUnfinished = this.isStuck = false;
    this.errors = [];
    const cursors = this.follow(seat);
    const due = await retries.due(key, memberId, cursors, this.maxBytes);
    if (typeof due === 'number') return due;
    for (const redelivery of due.redeliveries) this.redeliver(redelivery);

    const open: Cursor[] = [];
    for (const cursor of cursors) {
      if (cursor.gate !== undefined && (await cursor.gate.isOpen(seat.machine))) cursor.gate = undefined;
      if (cursor.gate !== undefined) waitMs = Math.min(waitMs, GATE_REVIEW_MS);
      else if (!due.draining.has(placeOf(cursor)) && !retries.isPaused(key, cursor)) open.push(cursor);
    }
    const stockedBytes = open.reduce((sum, { supply }) => sum + (supply?.leftBytes ?? 0), 0);
    const isIdle = this.sizeBytes === 0 && open.every(({ supply }) => supply === undefined);
    if (this.sizeBytes + stockedBytes < this.maxBytes) {
      const patienceMs = isIdle ? Math.min(waitMs, Math.max(1, retries.dueInMs(key, cursors))) : 0;
      await this.restock(
        open.filter(({ supply }) => supply === undefined),
        patienceMs,
        isIdle,
        signal,
      );
    }
    // Together, so that partitions with records to set aside share one write to the group's log.
    const errorCodes = await Promise.all((await this.take(open)).map((taken) => this.give(memberId, taken)));
    return errorCodes.find((errorCode) => errorCode !== ErrorCode.None) ?? ErrorCode.None;
  }

  /** Brings the cursors into line with the assignment, and with commits that are ahead of them. */
  private follow({ machine, member }: Seat): Cursor[] {
    const { key, parts } = this;
    const { cursors } = this.session;
    const { assigned } = member.holding;
    for (const [place, { topic, topicId, partitionIndex }] of cursors)
      if (assigned.get(topicId)?.has(partitionIndex) !== true || !parts.view.holds(topic)) cursors.delete(place);
    for (const [topicId, epochs] of assigned) {
      const topic = parts.view.topicById(key.tenant, topicId);
      for (const partitionIndex of epochs.keys()) {
        const place = placeOf({ topicId, partitionIndex });
        if (cursors.has(place) || topic?.partitions[partitionIndex] === undefined) continue;
        const cursor = new Cursor(topic, partitionIndex);
        cursor.gate = CutoverGate.of(parts, key, topic, partitionIndex);
        cursors.set(place, cursor);
      }
    }
    for (const cursor of cursors.values()) {
      const committed = machine.committedOffset(key, cursor);
      if (committed !== undefined && committed > cursor.position) cursor.moveTo(committed);
      cursor.hasBegun ||= committed !== undefined;
    }
    return [...cursors.values()];
  }

  private redeliver({ record, attempt, firstSeenAtMs, ...place }: Redelivery): void {
    const cursor = this.session.cursors.get(placeOf(place))!;
    const batch = encodeBatch([record]);
    stampBatch(batch, 0, record.offset, 0);
    if (record.reference !== undefined) markAsReferring(batch);
    const runs = [{ batch, records: batch.subarray(BATCH_HEADER_BYTES), count: 1 }];
    const more = `,"attempt":${attempt},"firstSeenAt":"${new Date(firstSeenAtMs).toISOString()}"`;
    this.passages.push({ ...this.headingOf(cursor), runs, more });
    this.sizeBytes += batch.length + overheadOf(cursor.topic.name);
    this.handover.lent.add(cursor);
  }

  private async restock(
    cursors: readonly Cursor[],
    waitMs: number,
    isIdle: boolean,
    signal: AbortSignal,
  ): Promise<void> {
    const { reader, retries, clock } = this.parts;
    const startMs = clock.monotonicMs();
    const woken = new AbortController();
    const wake = (): void => woken.abort();
    const unwatch = retries.watch(this.key, wake);
    if (signal.aborted) wake();
    signal.addEventListener('abort', wake);
    const wants = cursors.map(({ topicId, partitionIndex: index, position: offset, busyUntilMs }) => ({
      topicId,
      index,
      offset,
      acceptsCopy: startMs < busyUntilMs,
    }));
    const limits = { maxBytes: Math.max(this.maxBytes, READ_BYTES_MIN), waitMs, signal: woken.signal };
    const findings = await reader.read(this.principal, wants, limits);
    signal.removeEventListener('abort', wake);
    unwatch();
    const isFruitless = waitMs < 1 && isIdle && findings.every((found) => typeof found === 'number' || found.isEmpty);
    for (const [at, cursor] of cursors.entries()) {
      const found = findings[at]!;
      const place = { topic: cursor.topic.name, partition: cursor.partitionIndex };
      const wasBusy = wants[at]!.acceptsCopy;
      if (typeof found !== 'number' && found.leftBytes >= BUSY.sizeBytes)
        cursor.busyUntilMs = startMs + BUSY.durationMs;
      // A copy may have said no where the leader would not.
      if (wasBusy && (typeof found === 'number' || isFruitless)) {
        cursor.busyUntilMs = 0;
        this.isUnfinished = true;
      }
      if (typeof found === 'number') {
        if (!wasBusy) this.errors.push({ ...place, code: errorName(found) });
        continue;
      }
      if (found.offset > cursor.position && cursor.hasBegun)
        this.skipped.push({ ...place, fromOffset: cursor.position, toOffset: found.offset });
      cursor.supply = found;
      this.handover.advance(cursor, found.offset);
    }
  }

  /** Each supply is in the handover before it is touched, so that a fetch which fails takes all of them back. */
  private async take(cursors: readonly Cursor[]): Promise<Taken[]> {
    const taken: Taken[] = [];
    let { sizeBytes } = this;
    for (const cursor of cursors) {
      const { supply } = cursor;
      if (supply === undefined || sizeBytes >= this.maxBytes) continue;
      this.handover.advance(cursor, cursor.position);
      const portion = await supply.take(this.maxBytes - sizeBytes, overheadOf(cursor.topic.name), sizeBytes === 0);
      sizeBytes += portion.sizeBytes;
      taken.push({ cursor, supply, portion });
    }
    return taken;
  }

  private async give(memberId: string, { cursor, supply, portion }: Taken): Promise<ErrorCode> {
    const { cursors } = this.session;
    const sifted = await this.parts.retries.sift(this.key, memberId, cursor, portion);
    if (typeof sifted === 'number') {
      cursor.supply = undefined;
      return sifted;
    }
    const { withheld, nextOffset, isPaused } = sifted;
    const takenCount =
      nextOffset < portion.nextOffset
        ? portion.records.filter(({ offset }) => offset < nextOffset).length
        : portion.count;
    this.isUnfinished ||= nextOffset > cursor.position && !isPaused;
    this.isStuck ||= isPaused;
    this.handover.advance(cursor, nextOffset);
    if (cursor.supply === undefined) this.spent.push(supply);
    if (takenCount === withheld.length) return ErrorCode.None;
    this.passages.push({ ...this.headingOf(cursor), runs: portion.runs, endOffset: nextOffset, withheld });
    this.sizeBytes += portion.sizeBytes;
    cursor.hasBegun = true;
    // To the back, so that a byte limit starves none.
    cursors.delete(placeOf(cursor));
    cursors.set(placeOf(cursor), cursor);
    return ErrorCode.None;
  }

  private headingOf(cursor: Cursor): Pick<Passage, 'topicName' | 'index' | 'firstVersion'> {
    const firstVersion = this.parts.retries.firstVersionOf(this.key, cursor);
    return { topicName: cursor.topic.name, index: cursor.partitionIndex, firstVersion };
  }
}
