import { Fetch } from '../../wire/generated/fetch.js';
import { Produce } from '../../wire/generated/produce.js';
import { readRequestHeader } from '../../wire/headers.js';
import { MalformedMessageError, Reader } from '../../wire/reader.js';
import type { Clock } from '../platform/clock.js';
import { FRAME_PREFIX_BYTES, type Link } from '../platform/network.js';
import type { QuotaName } from '../tenancy/quotas/definitions.js';
import { FetchPacer } from '../tenancy/quotas/fetch-pacer.js';
import type { Line, Waiter } from '../tenancy/quotas/line.js';
import { RATES_OF, type TenantMeter } from '../tenancy/quotas/meter.js';
import { findUrgent, kindOf } from './request-kinds.js';

/**
 * How long a request may wait for a quota, and the longest throttle time in its reply. Clients pause the whole
 * connection for that, and give up on a request after 30 s. A produce that waits longer is refused, and any other goes on.
 */
export const PATIENCE = {
  produce: { holdMs: 10_000, throttleMs: 5000 },
  urgent: { holdMs: 50, throttleMs: 50 },
  other: { holdMs: 1000, throttleMs: 1000 },
} as const;

/** The requests that follow a refused one this closely were already waiting in the socket's buffers. */
const SHED_GAP_MS = 50;
/** Draining those takes no longer, and a client that keeps sending must get back into line. */
const SHED_MS_MAX = 500;
const SOCKET_BUFFER_BYTES = 8 * 1024 * 1024;
/**
 * Of a produce's own timeout. A client that gave up would send it again, and this copy would be appended as well,
 * since a connection that is not read to its end is not seen to close.
 */
const TIMEOUT_SHARE = 0.8;
const PRODUCE_HOLD_MS_MIN = 100;
/** How much is read of a connection whose produce waits, to learn of heartbeats behind it and of its closing. */
const LOOK_AHEAD_BYTES = 2 * 1024 * 1024;
const FIRST_VERSION_WITH_TRANSACTIONS = 3;

type GatedLink = Pick<Link, 'resume' | 'lookAhead' | 'receivedBytes' | 'acceptedBytes'>;

/** Holds one connection to its tenant's quotas, whether or not the client heeds the throttle times. */
export class QuotaGate implements Waiter {
  /** Set while a produce is handled that has to be refused, to the quota that it waited for. */
  private overdue: QuotaName | undefined;
  private line: Line | undefined;
  private verdict: { readonly hasTurn: boolean; readonly quota: QuotaName } | undefined;
  /** Everything before this place in the stream had arrived by that time. */
  private arrived = { position: 0, atMs: 0 };
  /** Outlasts a refusal, or a producer with a short timeout would never get to the front of a long line. */
  private inLineSinceMs: number | undefined;
  private shedding = { untilPosition: 0, untilMs: 0, sinceMs: 0 };
  /** Fetches and joins wait by design, so they would use up the requests in flight while doing nothing. */
  private isInFlightKind = false;
  private inFlightCount = 0;
  private pacer: FetchPacer | undefined;

  constructor(
    readonly meter: TenantMeter,
    private readonly link: GatedLink,
    private readonly clock: Clock,
  ) {
    meter.hasConnected = true;
    meter.add('connections', 1);
  }

  /** Whether a request waits here, in which case the client is not idle. */
  get isHolding(): boolean {
    return this.line !== undefined;
  }

  get fetchPacer(): FetchPacer | undefined {
    if (this.meter.rates['fetch.bytes'] === undefined) return undefined;
    return (this.pacer ??= new FetchPacer(this.meter, this.clock));
  }

  /** After false, the link is resumed when the request may be offered again. After true, `handled` follows. */
  admits(apiKey: number, buffer: Buffer, start: number, end: number): boolean {
    if (this.line !== undefined) return false;
    const kind = kindOf(apiKey);
    const isInFlightKind = kind !== 'urgent' && apiKey !== Fetch.key;
    const { verdict } = this;
    this.verdict = this.overdue = undefined;
    const line = kind === 'produce' ? this.meter.lines.produce : this.meter.lines.other;
    const isExempt = !isInFlightKind && this.meter.debt(RATES_OF.other) === undefined;
    const quota = verdict?.hasTurn === true || isExempt ? undefined : (verdict?.quota ?? line.blockedBy());
    if (quota !== undefined && kind === 'produce') {
      const holdMs = produceHoldMs(buffer.subarray(start, end));
      const patienceMs = verdict === undefined ? holdMs - this.waitedMs(end - start) : 0;
      const sinceMs = (this.inLineSinceMs ??= this.clock.monotonicMs());
      if (holdMs === Infinity) return this.wait(line, Infinity, sinceMs);
      if (patienceMs > 0) return this.wait(line, patienceMs, sinceMs);
      this.shed(quota);
    } else if (kind === 'produce') this.inLineSinceMs = undefined;
    else if (quota !== undefined && verdict === undefined) return this.wait(line, PATIENCE[kind].holdMs);
    this.isInFlightKind = isInFlightKind;
    return true;
  }

  /** Call about once a second. Replies keep their order, so the way to a heartbeat is to refuse the produces before it. */
  review(): void {
    const { line, link } = this;
    if (line !== this.meter.lines.produce) return;
    const frames = link.lookAhead?.(LOOK_AHEAD_BYTES);
    const urgentAt = frames === undefined ? -1 : findUrgent(frames);
    if (urgentAt < 0) return;
    const nowMs = this.clock.monotonicMs();
    this.shedding = { untilPosition: link.acceptedBytes + urgentAt, untilMs: nowMs + SHED_GAP_MS, sinceMs: nowMs };
    line.leave(this);
    this.line = undefined;
    link.resume();
  }

  /** For the produce that was just admitted. Returns a message if it is to be refused instead. */
  chargeProduce(
    writes: readonly { readonly batch: Buffer; readonly large?: { readonly sizeBytes: number } }[],
  ): string | undefined {
    const { meter, overdue } = this;
    if (overdue !== undefined)
      return `${meter.refuse(overdue, writes.length)} The batch waited too long, and was not appended.`;
    let sizeBytes = 0;
    for (const { batch, large } of writes) sizeBytes += large?.sizeBytes ?? batch.length;
    meter.take('produce.bytes', sizeBytes);
    return undefined;
  }

  handled(unansweredCount: number): void {
    this.setInFlight(this.isInFlightKind ? unansweredCount : 0);
  }

  answered(unansweredCount: number): void {
    if (unansweredCount < this.inFlightCount) this.setInFlight(unansweredCount);
  }

  /** The response, with a throttle time if the tenant is in debt. */
  throttled(apiKey: number, response: unknown): unknown {
    const kind = kindOf(apiKey);
    let debt = this.meter.debt(kind === 'produce' ? RATES_OF.produce : RATES_OF.other);
    const fetchDebt = apiKey === Fetch.key ? this.meter.debt(RATES_OF.fetch) : undefined;
    // Only half, so that a consumer that pauses is back in line when its turn comes, beside those that never pause.
    if (fetchDebt !== undefined && fetchDebt.waitMs / 2 > (debt?.waitMs ?? 0))
      debt = { quota: fetchDebt.quota, waitMs: fetchDebt.waitMs / 2 };
    if (debt === undefined) return response;
    const throttleTimeMs = Math.ceil(Math.min(debt.waitMs, PATIENCE[kind].throttleMs));
    this.meter.count('throttled', debt.quota, throttleTimeMs / 1000);
    return { ...(response as object), throttleTimeMs };
  }

  released(hasTurn: boolean, quota: QuotaName): void {
    this.line = undefined;
    // Once the quotas are gone, the connection does not ask.
    this.verdict = this.meter.isLimited ? { hasTurn, quota } : undefined;
    this.link.resume();
  }

  close(): void {
    this.line?.leave(this);
    this.setInFlight(0);
    this.meter.add('connections', -1);
  }

  private wait(line: Line, patienceMs: number, sinceMs?: number): false {
    this.line = line;
    line.join(this, patienceMs, sinceMs);
    return false;
  }

  /** A pipelined request has been waiting since it arrived, not since it came to the front. */
  private waitedMs(frameBytes: number): number {
    const { acceptedBytes, receivedBytes } = this.link;
    const nowMs = this.clock.monotonicMs();
    if (nowMs < this.shedding.untilMs && acceptedBytes < this.shedding.untilPosition) return Infinity;
    if (acceptedBytes + FRAME_PREFIX_BYTES + frameBytes > this.arrived.position)
      this.arrived = { position: receivedBytes, atMs: nowMs };
    return nowMs - this.arrived.atMs;
  }

  private shed(quota: QuotaName): void {
    const nowMs = this.clock.monotonicMs();
    if (nowMs >= this.shedding.untilMs)
      this.shedding = { untilPosition: this.link.receivedBytes + SOCKET_BUFFER_BYTES, untilMs: 0, sinceMs: nowMs };
    this.shedding.untilMs = Math.min(nowMs + SHED_GAP_MS, this.shedding.sinceMs + SHED_MS_MAX);
    this.overdue = quota;
  }

  private setInFlight(count: number): void {
    this.meter.add('requests.in.flight', count - this.inFlightCount);
    this.inFlightCount = count;
  }
}

/** Whether the first of these frames is a produce that its client expects no reply to, and so will never send again. */
export function startsWithOneWayProduce(frames: Buffer): boolean {
  const frame = frames.subarray(FRAME_PREFIX_BYTES);
  return frame.length >= 2 && frame.readInt16BE(0) === Produce.key && produceHoldMs(frame) === Infinity;
}

/** How long a produce may wait. If the frame cannot be read, the connection finds that out for itself afterwards. */
function produceHoldMs(frame: Buffer): number {
  const { holdMs } = PATIENCE.produce;
  try {
    const reader = new Reader(frame);
    const { apiVersion } = readRequestHeader(reader);
    const isFlexible = apiVersion >= Produce.flexibleFrom;
    if (isFlexible) reader.skipTaggedFields();
    if (apiVersion >= FIRST_VERSION_WITH_TRANSACTIONS) reader.nullableString(isFlexible);
    // Without a reply it cannot be refused, and cannot time out either.
    if (reader.int16() === 0) return Infinity;
    const timeoutMs = reader.int32();
    return timeoutMs <= 0 ? holdMs : Math.min(holdMs, Math.max(TIMEOUT_SHARE * timeoutMs, PRODUCE_HOLD_MS_MIN));
  } catch (error) {
    if (error instanceof MalformedMessageError) return holdMs;
    throw error;
  }
}
