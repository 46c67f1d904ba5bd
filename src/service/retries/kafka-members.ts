// Retries for a consumer that reads and commits over Kafka's protocol, and asks here only about what has failed.
import { ErrorCode } from '../../../wire/errors.js';
import type { DecodedRecord } from '../../../wire/records.js';
import type { OwnerClaim } from '../../coordinator/groups/ownership.js';
import type { GroupKey } from '../../coordinator/groups/records.js';
import { advancing } from '../../coordinator/retries/committing.js';
import { type Site, STEP_BYTES } from '../../coordinator/retries/context.js';
import { settledByName } from '../../coordinator/retries/lending.js';
import { keyIdOf } from '../../coordinator/retries/rules.js';
import type { Stretch } from '../../coordinator/retries/sifting.js';
import type { Principal } from '../../tenancy/principal.js';
import type { Redelivery } from '../retries.js';
import type { Bench } from './desk.js';
import { type FailureParts, findSite, isRefused, type NamedPartition } from './failures.js';
import { type GroupCall, onCoordinator, type Outcome } from './forwarding.js';
import type { Describe } from '../payloads/links.js';
import { type EncodedRecord, encodeRecord, isoTime } from './shapes.js';

/** One answer lists no further partition once it has this many keys. */
const KEYS_PER_ANSWER = 50_000;
/** How soon a consumer is asked for its position again, if that is all that keeps a redelivery from it. */
const POSITION_WAIT_MS = 100;

type Claim = OwnerClaim & NamedPartition;

export interface LaneState {
  readonly waiting: number;
  /** Every record has to be asked about. */
  readonly paused: boolean;
}

export interface LaneDescription extends NamedPartition, LaneState {
  /** In base64. A key of more than 64 bytes is given by its SHA-256 digest. */
  readonly pausedKeys: readonly string[];
  /** No record after this offset waits yet. */
  readonly lastOffset: number;
  readonly committedOffset: number | null;
  readonly firstVersion: number | null;
}

export interface HoldRequest extends Claim {
  readonly offset: number;
  /** The offset after the last record that the consumer has in hand. */
  readonly toOffset: number;
}

export interface Holding {
  /** The consumer must pass over these. */
  readonly held: readonly number[];
  /** The answer covers the offsets below this. If it covers none, the partition is paused. */
  readonly nextOffset: number;
  /** Whether the key of the record at `offset` is paused. */
  readonly keyPaused: boolean;
  /** Some wait only for redeliveries that are due. Fetching those first lets their keys flow again. */
  readonly draining: boolean;
}

export interface RedeliveryRequest extends Claim {
  /** The consumer has handled or passed over every record before this offset. */
  readonly position?: number | undefined;
  readonly maxBytes: number;
  readonly waitMs: number;
}

export interface Redeliveries extends LaneState {
  readonly messages: readonly (EncodedRecord & { readonly attempt: number; readonly firstSeenAt: string })[];
}

export interface SettleRequest extends Claim {
  readonly offsets: readonly number[];
  readonly position?: number | undefined;
}

export class KafkaMemberRetries {
  readonly describe: GroupCall<
    OwnerClaim & { partitions: readonly NamedPartition[] },
    { partitions: LaneDescription[] }
  >;
  readonly hold: GroupCall<HoldRequest, Holding>;
  readonly fetch: GroupCall<RedeliveryRequest, Redeliveries>;
  readonly settle: GroupCall<SettleRequest, { settled: number }>;

  constructor(private readonly parts: FailureParts) {
    const atSite = <Request extends Claim, Reply extends object>(
      name: string,
      handle: (site: Site, request: Request, principal: Principal) => Promise<Outcome<Reply>>,
    ): GroupCall<Request, Reply> =>
      onCoordinator<Request, Reply>(parts, name, 'Read', async (principal, key, request) => {
        const site = await findSite(parts, principal, key, request);
        return isRefused(site) ? site : handle(site, request, principal);
      });
    this.describe = onCoordinator(parts, 'retries.describe', 'Read', this.describeHere.bind(this));
    this.hold = atSite('retries.hold', this.holdHere.bind(this));
    this.fetch = atSite('retries.fetch', this.fetchHere.bind(this));
    this.settle = atSite('retries.settle', this.settleHere.bind(this));
  }

  private async describeHere(
    principal: Principal,
    key: GroupKey,
    request: OwnerClaim & { partitions: readonly NamedPartition[] },
  ): Promise<Outcome<{ partitions: LaneDescription[] }>> {
    const { retries } = this.parts;
    const { desk } = retries;
    const sites: Site[] = [];
    for (const named of request.partitions) {
      const site = await findSite(this.parts, principal, key, named);
      if (isRefused(site)) return site;
      sites.push(site);
    }
    // An old coordinator could call a partition healthy in which the last owner has since reported a failure.
    return desk.read<{ partitions: LaneDescription[] }>(key, (bench) => {
      const partitions: LaneDescription[] = [];
      let keyCount = 0;
      for (const [at, site] of sites.entries()) {
        const errorCode = desk.checkOwner(bench, site, request);
        if (errorCode !== ErrorCode.None) return errorCode;
        const lane = bench.store.lane(key, site);
        const pausedKeys = Array.from(lane?.pausedKeys.keys() ?? [], (keyId) => btoa(keyId));
        partitions.push({
          ...request.partitions[at]!,
          ...this.stateOf(bench, site),
          pausedKeys,
          lastOffset: lane?.lastOffset ?? -1,
          committedOffset: bench.machine.groups.committedOffset(key, site) ?? null,
          firstVersion: retries.firstVersionOf(key, site) ?? null,
        });
        if ((keyCount += pausedKeys.length) >= KEYS_PER_ANSWER) break;
      }
      return { partitions };
    });
  }

  private async holdHere(site: Site, request: HoldRequest): Promise<Outcome<Holding>> {
    const { retries } = this.parts;
    const { offset, toOffset } = request;
    const read = await retries.desk.parts.readSource(site.key.tenant, site, offset, STEP_BYTES);
    if (typeof read === 'number') return read;
    // The consumer has the record, so the replica that was read is behind.
    if (read.nextOffset <= offset) return ErrorCode.OffsetNotAvailable;
    const stretch = within(read, offset, toOffset);
    const sifted = await retries.setAside(site, request, stretch);
    if (typeof sifted === 'number') return sifted;
    const lane = retries.desk.peek(site.key)?.store.lane(site.key, site);
    if (retries.desk.peek(site.key) === undefined) return ErrorCode.NotCoordinator;
    const held = [...sifted.withheld];
    const first = firstOf(stretch);
    // A record that its partition has lost since the consumer read it may be waiting all the same.
    const firstKept = Math.min(first?.offset ?? Infinity, sifted.nextOffset, (lane?.lastOffset ?? -1) + 1);
    for (const waiting of firstKept > offset ? lane!.entries.keys() : [])
      if (waiting >= offset && waiting < firstKept) held.push(waiting);
    const keyId = first?.offset === offset ? keyIdOf(first.key) : undefined;
    return {
      held,
      nextOffset: sifted.nextOffset,
      keyPaused: keyId === undefined || (keyId !== null && lane?.pausedKeys.has(keyId) === true),
      draining: held.some((each) => {
        const head = lane?.entries.get(each)?.queue?.head;
        return head !== undefined && head.status === undefined;
      }),
    };
  }

  private async fetchHere(
    site: Site,
    request: RedeliveryRequest,
    principal: Principal,
  ): Promise<Outcome<Redeliveries>> {
    const { retries, clock } = this.parts;
    const { desk } = retries;
    const { key } = site;
    const { memberId, topic, partition } = request;
    let deadlineMs = clock.monotonicMs() + request.waitMs;
    let position = request.position ?? 0;
    let before: LaneState | undefined;
    let hasLookedAhead = false;
    for (;;) {
      const bench = desk.peek(key);
      const errorCode = bench === undefined ? ErrorCode.NotCoordinator : desk.checkOwner(bench, site, request);
      if (bench === undefined || errorCode !== ErrorCode.None) return errorCode;
      // A consumer that asks has finished with what it was lent, or never got it.
      if (before === undefined) retries.reclaim(key, memberId, [site]);
      position = Math.max(position, bench.machine.groups.committedOffset(key, site) ?? 0);
      const readings = [{ topicId: site.topicId, partitionIndex: partition, position }];
      const due = await retries.due(key, memberId, readings, request.maxBytes, true);
      if (typeof due === 'number') return due;
      const state = this.stateOf(bench, site);
      before ??= state;
      const hasReferences = due.redeliveries.some(({ record }) => record.reference !== undefined);
      const describe = await this.parts.links.describer(principal, hasReferences);
      const messages = due.redeliveries.map((each) => messageOf(topic, each, describe));
      const isBehind = (bench.store.lane(key, site)?.firstReadyOffset ?? Infinity) < Infinity;
      if (messages.length === 0 && isBehind && !hasLookedAhead) {
        // If retention has taken the records at its position, the consumer will never be seen to pass them.
        hasLookedAhead = true;
        const ahead = await desk.parts.readSource(key.tenant, site, position, 1);
        if (typeof ahead !== 'number')
          position =
            ahead.records.find(({ offset }) => offset >= position)?.offset ?? Math.max(position, ahead.nextOffset);
        deadlineMs = Math.min(deadlineMs, clock.monotonicMs() + POSITION_WAIT_MS);
        continue;
      }
      const leftMs = deadlineMs - clock.monotonicMs();
      if (messages.length > 0 || leftMs <= 0 || state.waiting === 0 || state.paused !== before.paused) {
        // Only a coordinator that still leads may say that nothing waits, since the consumer then forgets its keys.
        const current = state.waiting > 0 ? state : await desk.read<LaneState>(key, (now) => this.stateOf(now, site));
        return typeof current === 'number' ? current : { messages, ...current };
      }
      await this.untilChange(key, Math.min(leftMs, retries.dueInMs(key, readings)));
    }
  }

  /** A former owner may still settle what it was lent, but does not move the group. */
  private async settleHere(site: Site, request: SettleRequest): Promise<Outcome<{ settled: number }>> {
    const { desk } = this.parts.retries;
    const { key, topicId, partitionIndex, topicRevision } = site;
    const { memberId } = request;
    const unpaid = await desk.payDebts(key, [site]);
    if (unpaid !== ErrorCode.None) return unpaid;
    return desk.write<{ settled: number }>(key, (bench) => {
      const standing = desk.standing(bench, site, request);
      const lane = bench.store.lane(key, site);
      if (typeof standing === 'number') return { records: [], reply: standing };
      if (lane?.debt !== undefined) return { records: [], reply: ErrorCode.CoordinatorLoadInProgress };
      const settled = lane ? [...settledByName(lane, memberId, standing === 'owner', request.offsets)] : [];
      lane?.reclaim(memberId);
      bench.events.count(key, 'settled', settled.length);
      // Otherwise the next owner would repeat earlier records of the key after these.
      const offset = request.position ?? (settled.at(-1)?.offset ?? -2) + 1;
      const value = { offset, leaderEpoch: -1, metadata: '', committedAtMs: bench.wallMs(), topicRevision };
      const commits = standing === 'owner' ? [{ kind: 'offset', key, topicId, partitionIndex, value } as const] : [];
      const records = [
        ...settled.flatMap((entry) => [...lane!.deletionsOf(entry)]),
        ...advancing(bench.machine.groups, commits),
      ];
      return { records, reply: { settled: settled.length } };
    });
  }

  private stateOf({ store }: Bench, site: Site): LaneState {
    const lane = store.lane(site.key, site);
    return { waiting: lane?.entries.size ?? 0, paused: lane !== undefined && this.parts.retries.desk.isPaused(lane) };
  }

  private untilChange(key: GroupKey, timeoutMs: number): Promise<void> {
    return new Promise((resolve) => {
      const finish = (): void => {
        timer.cancel();
        cancel();
        resolve();
      };
      const timer = this.parts.clock.after(Math.max(1, timeoutMs), finish);
      const cancel = this.parts.retries.watch(key, finish);
    });
  }
}

/** It decodes no more than the whole would. */
function within(whole: Stretch, fromOffset: number, toOffset: number): Stretch {
  const isWithin = ({ offset }: { offset: number }): boolean => offset >= fromOffset && offset < toOffset;
  return {
    get records() {
      return whole.records.filter(isWithin);
    },
    nextOffset: Math.min(whole.nextOffset, toOffset),
    ...(whole.except && { except: (test) => whole.except!((scan) => !isWithin(scan) || test(scan)) }),
  };
}

function firstOf(stretch: Stretch): DecodedRecord | undefined {
  let seenCount = 0;
  return (stretch.except?.(() => seenCount++ > 0) ?? stretch.records)[0];
}

function messageOf(topic: string, { partitionIndex, record, attempt, firstSeenAtMs }: Redelivery, describe: Describe) {
  return { ...encodeRecord(topic, partitionIndex, record, describe), attempt, firstSeenAt: isoTime(firstSeenAtMs) };
}
