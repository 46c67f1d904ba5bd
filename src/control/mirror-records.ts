// What the metadata store holds about mirrors. A mirror's record lies under its tenant, and goes when that does.
import { ErrorCode } from '../../wire/errors.js';
import type { Address } from '../platform/network.js';
import { compareAndSwap } from './compare-and-swap.js';
import type { TopicRecord } from './records.js';
import { Refusal } from './refusal.js';
import type { MetadataStore } from './store/store.js';
import { tenantKeys } from './tenant-records.js';
import type { ClusterView } from './view.js';

export type SourceLogin =
  | {
      readonly mechanism: 'PLAIN' | 'SCRAM-SHA-256' | 'SCRAM-SHA-512';
      readonly username: string;
      readonly password: string;
    }
  | { readonly mechanism: 'OAUTHBEARER'; readonly token: string }
  /** OAuth's client credentials grant, which outlasts any one token. */
  | {
      readonly mechanism: 'OAUTHBEARER';
      readonly tokenUrl: string;
      readonly clientId: string;
      readonly clientSecret: string;
      readonly scope?: string | undefined;
    };

/** PEM texts, since any node may have to dial. Without `ca`, the system's authorities are trusted. */
export interface SourceTls {
  readonly ca?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
}

/** Holds secrets unless it is sealed: it must reach no log and no reply. */
export interface SourceAccess {
  readonly bootstrap: readonly Address[];
  readonly tls?: SourceTls | undefined;
  readonly sasl?: SourceLogin | undefined;
  /** In the store, in place of `sasl` and the client's certificate and key. See src/mirror/source/seal.ts. */
  readonly sealed?: {
    readonly version: 1;
    readonly mechanism: SourceLogin['mechanism'] | undefined;
    readonly box: string;
  };
}

export interface MirrorRecord {
  /** Random, so that a mirror that was deleted and created again is not taken for the old one. */
  readonly id: string;
  readonly source: SourceAccess;
  /** Nothing is taken from a cluster with another id that turns up at the same address. */
  readonly sourceClusterId?: string | undefined;
  /** A regular expression that must match the whole of a topic's name. */
  readonly topics: string;
  /** For the whole cluster. Absent for no limit. */
  readonly bytesPerSecond?: number | undefined;
  /** No records, topics, partitions or settings are taken from the source any more. */
  readonly isHalted?: boolean | undefined;
  /** Its copies go, and then the record does. It cannot be undone. */
  readonly isDeleting?: boolean | undefined;
  /** Unix time. */
  readonly createdMs?: number | undefined;
  readonly copiesAcls?: boolean | undefined;
  /** Digests of the ACLs that the mirror has made, which are the only ones that it may delete. */
  readonly copiedAcls?: readonly string[] | undefined;
  readonly promotion?: Promotion | undefined;
}

export interface Promotion {
  /** It can be cancelled before `opening`. */
  readonly stage: 'waiting' | 'halted' | 'opening' | 'done';
  readonly isForced: boolean;
  /** How long nothing may have changed at the source. */
  readonly quietMs: number;
  /** From `opening` on. */
  readonly outcome?: PromotionOutcome | undefined;
}

export interface PromotionOutcome {
  readonly atMs: number;
  readonly isSourceFenced: boolean;
  /** False if some group's last position at the source could not be read, or could not be written here. */
  readonly hasFinalOffsets: boolean;
  readonly abortedTransactions: number;
  /** Offsets that the source is known to have had beyond the copy. */
  readonly missingRecords: number;
  /** The longest time since a partition held all that the source had. */
  readonly secondsAtRisk: number;
  /** The first of the partitions that lack records, have stopped, or have not heard where the source ends. */
  readonly missing: readonly {
    readonly topic: string;
    readonly partition: number;
    readonly endOffset: number;
    readonly sourceEndOffset: number | null;
  }[];
  readonly notes: readonly string[];
}

/** The source has cut its log, has made the topic anew, or has removed what was not yet copied. */
export const STOP_REASONS = ['truncated', 'recreated', 'expired'] as const;
export type StopReason = (typeof STOP_REASONS)[number];

/** In the record of a topic that is, or once was, a copy. */
export interface MirrorLink {
  readonly name: string;
  readonly mirrorId: string;
  /** The zero id if the source has none. */
  readonly sourceTopicId: string;
  /** Above every epoch of the source. The controller raises a partition that is below it. */
  readonly epochFloor: number;
  /** The other cluster's mirror, as the owner of fences, if this one turned its direction. */
  readonly reverses?: string | undefined;
  /** The topic takes writes, and nothing more is copied into it. */
  readonly isPromoted?: boolean | undefined;
  /** Where each partition's copied records end, once it is promoted. */
  readonly promotedAt?: readonly number[] | undefined;
  /** The partitions that copy no more. */
  readonly stopped?: Readonly<Partial<Record<StopReason, readonly number[]>>> | undefined;
}

/** A copy is written in the epochs from its floor on, and takes writes of its own from this much higher. */
const EPOCHS_PER_STAGE = 500_000;

/** Leaves the source a million elections, and allows for a thousand reversals. */
export function epochFloorAbove(epoch: number): number {
  return (Math.floor(Math.max(epoch, 0) / EPOCHS_PER_STAGE) + 3) * EPOCHS_PER_STAGE;
}

/** What was written in an earlier epoch was copied. */
export function firstOwnEpochOf({ epochFloor }: MirrorLink): number {
  return epochFloor + EPOCHS_PER_STAGE;
}

/** No partition of the topic may be led in a lower epoch. */
export function leastEpochOf({ mirror }: TopicRecord): number {
  if (mirror === undefined) return 0;
  return mirror.isPromoted === true ? firstOwnEpochOf(mirror) : mirror.epochFloor;
}

export function isCopy({ mirror }: TopicRecord): boolean {
  return mirror !== undefined && mirror.isPromoted !== true;
}

export function stopReasonOf({ stopped }: MirrorLink, index: number): StopReason | undefined {
  return stopped && STOP_REASONS.find((reason) => stopped[reason]?.includes(index));
}

/** Why clients may not change the topic, if so. No client retries this code. */
export function checkWritable(record: TopicRecord): Refusal | undefined {
  if (record.isFenced === true)
    return new Refusal(ErrorCode.PolicyViolation, 'The topic is read-only: its copy in another cluster was promoted.');
  if (!isCopy(record)) return undefined;
  const message = `The topic is read-only until mirror '${record.mirror!.name}' is promoted.`;
  return new Refusal(ErrorCode.PolicyViolation, message);
}

/** Creates, changes or with undefined deletes a mirror's record. `revise` may be called again, also with its own result. */
export function reviseMirror(
  { view, store }: { readonly view: ClusterView; readonly store: MetadataStore },
  tenant: string,
  name: string,
  revise: (before: MirrorRecord | undefined) => MirrorRecord | undefined | Refusal,
): Promise<MirrorRecord | undefined | Refusal> {
  const key = tenantKeys.mirror(tenant, name);
  return compareAndSwap(store, () => {
    const owner = view.tenants.get(tenant);
    if (owner === undefined || owner.record.value.isDeleting === true)
      return new Refusal(ErrorCode.ResourceNotFound, `There is no tenant '${tenant}'.`);
    const before = owner.mirrors.get(name)?.value;
    const outcome = revise(before);
    if (outcome instanceof Refusal) return outcome;
    if (outcome === before) return { outcome };
    const expect = [key, tenantKeys.tenant(tenant)].map((each) => ({ key: each, revision: view.revisionOf(each) }));
    const apply = [outcome === undefined ? { delete: key } : { put: key, value: JSON.stringify(outcome) }];
    return { outcome, transaction: { expect, apply } };
  });
}
