import type { Settings } from '../../config/settings.js';
import type { Membership } from '../../control/membership.js';
import type { ClusterView, PartitionInfo } from '../../control/view.js';
import type { Outlook, Settlement } from '../../coordinator/objects/payloads.js';
import type { Owner } from '../../coordinator/objects/records.js';
import type { Shelf } from '../../coordinator/objects/shelf.js';
import type { Partition } from '../../partition/partition.js';
import { trimDeleted } from '../../partition/retention-sweep.js';
import { nextTurn } from '../../platform/clock.js';
import { holdersOf } from '../../replication/assignment.js';
import type { PeerCalls, Procedure } from '../../replication/calls.js';
import { retainedBytes } from '../../storage/retained-bytes.js';
import type { ObjectCatalog } from '../object-catalog.js';
import { keysInUse, type SearchParts, settleClaims } from './log-search.js';
import { eachInLanes } from './patience.js';
import type { Registry } from './registry.js';
import { type KeyedClaim, type KeyedSpan, type ReviewCalls, reviewShelf } from './review.js';
import { keysInStore } from './store-search.js';

/** A search after a failover reads all that was appended during the upload. */
const CALL_TIMEOUT_MS = 120_000;
const SHELVES_AT_ONCE = 8;

export interface KeeperParts extends SearchParts {
  readonly catalog: ObjectCatalog;
  readonly registry: Registry;
  readonly calls: PeerCalls;
  readonly view: ClusterView;
  readonly membership: Membership;
  readonly partitionOf: (logId: number) => Partition | undefined;
  readonly askGroups: (owner: Owner, spans: readonly KeyedSpan[]) => Promise<string[] | undefined>;
  readonly settings: Settings;
  readonly isStopped: () => boolean;
}

/** Follows the payloads of the shelves that this node coordinates, by asking the nodes that have their logs. */
export class PayloadKeeper {
  private readonly checkedOffsets = new WeakMap<Shelf, number>();
  private readonly askLeader: Procedure<
    { logId: number; claims: readonly KeyedClaim[] },
    { outlook: Outlook; settlements: Settlement[] } | null
  >;
  private readonly askCopy: Procedure<{ logId: number; spans: readonly KeyedSpan[] }, string[] | null>;
  private readonly askStore: Procedure<{ logId: number; spans: readonly KeyedSpan[] }, string[] | null>;
  private readonly askToDelete: Procedure<{ logId: number; offset: number }, boolean>;

  constructor(private readonly parts: KeeperParts) {
    const { calls, partitionOf } = parts;
    this.askLeader = calls.define('payloads.outlook', async ({ logId, claims }) => {
      const partition = partitionOf(logId);
      if (partition?.leader === undefined) return null;
      return { outlook: outlookOf(partition), settlements: await settleClaims(parts, partition, claims) };
    });
    this.askCopy = calls.define('payloads.inUse', async ({ logId, spans }) => {
      const partition = partitionOf(logId);
      return partition === undefined ? null : keysInUse(parts, partition, spans);
    });
    this.askStore = calls.define('payloads.inStore', async ({ logId, spans }) => {
      const partition = partitionOf(logId);
      return (partition && (await keysInStore(parts, partition, spans))) ?? null;
    });
    this.askToDelete = calls.define('payloads.trim', async ({ logId, offset }) => {
      const partition = partitionOf(logId);
      if (partition?.leader === undefined || partition.config.retentionBytes < 0) return false;
      const isDeleted = await partition.leader.deleteBefore(Math.min(offset, partition.decidedOffset));
      trimDeleted(partition);
      return isDeleted;
    });
  }

  /** What it reads of a shelf may be uncommitted or stale. The rules that it then calls look again. */
  async sweep(): Promise<void> {
    const { catalog, clock, settings, isStopped } = this.parts;
    const shelves = catalog.runtime.machines().flatMap((machine) => [...machine.shelves()]);
    await eachInLanes(shelves, SHELVES_AT_ONCE, async (shelf) => {
      if (isStopped()) return;
      const checkedOffset = this.checkedOffsets.get(shelf) ?? -1;
      const lapsedMs = clock.wallMs() - settings['object.store.grace.ms'];
      this.checkedOffsets.set(shelf, await reviewShelf(shelf, this.callsFor(shelf.owner), checkedOffset, lapsedMs));
      await nextTurn(clock);
    });
  }

  private callsFor(owner: Owner): ReviewCalls {
    const { view, membership, registry, clock } = this.parts;
    const infoNow = (): PartitionInfo | undefined =>
      view.topicById(owner.tenant, owner.topicId)?.partitions[owner.partition];
    const onLeader = async <Request, Answer>(ask: Procedure<Request & { logId: number }, Answer>, request: Request) => {
      const info = infoNow();
      const nodeId = info && membership.leaderOf(info)?.nodeId;
      return nodeId === undefined ? undefined : ask(nodeId, { ...request, logId: info!.logId }, CALL_TIMEOUT_MS);
    };
    return {
      askLeader: async (claims) => (await onLeader(this.askLeader, { claims })) ?? undefined,
      deleteBefore: (offset) => onLeader(this.askToDelete, { offset }),
      askCopies: async (spans) => {
        const info = infoNow();
        if (info === undefined) return undefined;
        const { assignment, logId } = info;
        const asked = holdersOf(assignment).map((nodeId) => this.askCopy(nodeId, { logId, spans }, CALL_TIMEOUT_MS));
        const answers = await Promise.all(asked);
        // A copy that was added meanwhile may have been filled from one that had the reference still.
        const isComplete = infoNow()?.assignment === assignment && answers.every((keys) => Array.isArray(keys));
        if (!isComplete) return undefined;
        const onDisks = new Set(answers.flat());
        const others = spans.filter(({ key }) => !onDisks.has(key));
        const stored = others.length === 0 ? [] : await onLeader(this.askStore, { spans: others });
        // Every copy shares the remote tier.
        return stored ? (answers as string[][]).map((keys) => [...keys, ...stored]) : undefined;
      },
      settle: (settlements) => registry.settle(owner, settlements),
      retire: (keys) => registry.retire(owner, keys),
      askGroups: (spans) => this.parts.askGroups(owner, spans),
      release: (verdicts) => registry.release(owner, verdicts),
      pause: () => nextTurn(clock),
    };
  }
}

function outlookOf({ log, config, firstOffset, remote }: Partition): Outlook {
  const { endOffset, compaction } = log.state;
  const { retentionBytes } = config;
  return {
    firstOffset,
    endOffset,
    cleanOffset: config.isTiered ? (remote?.cleanOffset ?? 0) : compaction.cleanOffset,
    retentionBytes,
    inlineBytes: retainedBytes(log),
  };
}
