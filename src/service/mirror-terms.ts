// What two Quorate clusters tell each other about a topic. It travels as configs, which are shown only to a client that
// asks for FENCED or WAITING by name, so it needs no API of its own and the topic's ACLs guard it.
import { hasStableRouting } from '../config/topic-config.js';
import { keySeedOf } from '../control/cutovers.js';
import { fencesOn, isOwner, ownerOf } from '../control/fences.js';
import type { TopicRecord } from '../control/records.js';
import type { Refusal } from '../control/refusal.js';
import { type ConfigAlteration, ConfigResourceType, invalidRequest } from './config-requests.js';
import type { Summary } from './retries/telemetry.js';

export const FENCED = 'quorate.fenced';
/** Before an owner's name. This is the one config here that can be set and deleted. */
export const FENCE = 'quorate.fence.';
export const WAITING = 'quorate.waiting';
const KEY_SEED = 'quorate.key.seed';
const COPY_OF = 'quorate.copy.of';
const COPIED_BY = 'quorate.copied.by';
const EPOCH_FLOOR = 'quorate.epoch.floor';
const PROMOTED_AT = 'quorate.promoted.at.';
const WAITING_FOR = 'quorate.waiting.for.';
const COUNT = /^\d{1,15}$/;
const Operation = { Set: 0, Delete: 1 } as const;

const NO_FENCE_ORDER = invalidRequest(
  `A fence is no setting. To lift one, delete ${FENCE}OWNER in a change of its own. \`quorate topic describe\` names the owners.`,
);

export interface Entry {
  readonly name: string;
  readonly value: string | null;
}

export interface RemoteLinkage {
  /** The owners of its fences. */
  readonly fences: readonly string[];
  /** Under `key.routing=stable`. */
  readonly keySeed?: number;
  /** The id of the topic that it is, or was, copied from. */
  readonly copyOf: string | undefined;
  /** The mirror that copied it, as the owner of fences. */
  readonly copiedBy: string | undefined;
  /** Of two topics that have been each other's copy, the later copy has the higher. */
  readonly epochFloor: number;
  /** Empty unless it has been promoted. */
  readonly promotedAt: readonly number[];
}

export function describeLinkage(record: TopicRecord): Entry[] {
  const { isFenced = false, mirror, config } = record;
  const own = [
    { name: FENCED, value: String(isFenced) },
    ...fencesOn(record).map((owner) => ({ name: FENCE + owner, value: 'true' })),
  ];
  if (hasStableRouting(config)) own.push({ name: KEY_SEED, value: String(keySeedOf(record)) });
  if (mirror === undefined) return own;
  return [
    ...own,
    { name: COPY_OF, value: mirror.sourceTopicId },
    { name: COPIED_BY, value: ownerOf(mirror) },
    { name: EPOCH_FLOOR, value: String(mirror.epochFloor) },
    ...(mirror.promotedAt ?? []).map((offset, index) => ({ name: PROMOTED_AT + index, value: String(offset) })),
  ];
}

/** Undefined if the entries are not a Quorate's. */
export function parseLinkage(entries: readonly Entry[]): RemoteLinkage | undefined {
  const values = new Map(entries.map(({ name, value }) => [name, value ?? '']));
  if (!values.has(FENCED)) return undefined;
  const promotedAt: number[] = [];
  for (let text; COUNT.test((text = values.get(PROMOTED_AT + promotedAt.length) ?? ''));) promotedAt.push(Number(text));
  const copiedBy = values.get(COPIED_BY) ?? '';
  return {
    fences: entries.flatMap(({ name }) => (name.startsWith(FENCE) ? name.slice(FENCE.length) : [])).filter(isOwner),
    copyOf: values.get(COPY_OF),
    copiedBy: isOwner(copiedBy) ? copiedBy : undefined,
    epochFloor: Number(values.get(EPOCH_FLOOR)) || 0,
    promotedAt,
    ...(values.has(KEY_SEED) && { keySeed: Number(values.get(KEY_SEED)) | 0 }),
  };
}

/** Of one topic. A count covers retries, dead letters and the records that wait behind them. */
export function describeWaiting(summaries: readonly Summary[]): Entry[] {
  return summaries.map(({ group, waiting }) => ({ name: WAITING_FOR + group, value: String(waiting) }));
}

export function parseWaiting(entries: readonly Entry[]): { groupId: string; count: number }[] {
  return entries
    .filter(({ name, value }) => name.startsWith(WAITING_FOR) && COUNT.test(value ?? ''))
    .map(({ name, value }) => ({ groupId: name.slice(WAITING_FOR.length), count: Number(value) }));
}

export interface FenceOrder {
  readonly owner: string;
  /** False lifts it. */
  readonly isFenced: boolean;
}

export function fenceEdit({ owner, isFenced }: FenceOrder): ConfigAlteration['configs'][number] {
  const name = FENCE + owner;
  return isFenced ? { name, value: 'true' } : { name, value: null, configOperation: Operation.Delete };
}

/** Undefined if the alteration has nothing to do with fences. With `replaces`, it stands for all of a topic's configs. */
export function fenceOrderIn(
  { resourceType, configs }: ConfigAlteration,
  replaces: boolean,
): FenceOrder | Refusal | undefined {
  const isAboutFences = ({ name }: Entry): boolean => name === FENCED || name.startsWith(FENCE);
  if (resourceType !== ConfigResourceType.Topic || !configs.some(isAboutFences)) return undefined;
  const { name, value, configOperation = Operation.Set } = configs[0]!;
  const owner = name.slice(FENCE.length);
  if (replaces || configs.length > 1 || name === FENCED || !isOwner(owner)) return NO_FENCE_ORDER;
  if (configOperation === Operation.Delete) return { owner, isFenced: false };
  return configOperation === Operation.Set && value === 'true' ? { owner, isFenced: true } : NO_FENCE_ORDER;
}
