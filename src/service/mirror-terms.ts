// What two Quorate clusters tell each other about a topic. It travels as configs, which are shown only to a client that
// asks for FENCED by name, so it needs no API of its own and the topic's ACLs guard it.
import { hasStableRouting } from '../config/topic-config.js';
import { keySeedOf } from '../control/cutovers.js';
import type { TopicRecord } from '../control/records.js';
import { type ConfigAlteration, ConfigResourceType } from './config-requests.js';

export const FENCED = 'quorate.fenced';
const KEY_SEED = 'quorate.key.seed';
const COPY_OF = 'quorate.copy.of';
const EPOCH_FLOOR = 'quorate.epoch.floor';
const PROMOTED_AT = 'quorate.promoted.at.';

interface Entry {
  readonly name: string;
  readonly value: string | null;
}

export interface RemoteLinkage {
  readonly isFenced: boolean;
  /** Under `key.routing=stable`. */
  readonly keySeed?: number;
  /** The id of the topic that it is, or was, copied from. */
  readonly copyOf: string | undefined;
  /** Of two topics that have been each other's copy, the later copy has the higher. */
  readonly epochFloor: number;
  /** Empty unless it has been promoted. */
  readonly promotedAt: readonly number[];
}

export function describeLinkage(record: TopicRecord): Entry[] {
  const { isFenced = false, mirror, config } = record;
  const own = [{ name: FENCED, value: String(isFenced) }];
  if (hasStableRouting(config)) own.push({ name: KEY_SEED, value: String(keySeedOf(record)) });
  if (mirror === undefined) return own;
  return [
    ...own,
    { name: COPY_OF, value: mirror.sourceTopicId },
    { name: EPOCH_FLOOR, value: String(mirror.epochFloor) },
    ...(mirror.promotedAt ?? []).map((offset, index) => ({ name: PROMOTED_AT + index, value: String(offset) })),
  ];
}

/** Undefined if the entries are not a Quorate's. */
export function parseLinkage(entries: readonly Entry[]): RemoteLinkage | undefined {
  const values = new Map(entries.map(({ name, value }) => [name, value ?? '']));
  if (!values.has(FENCED)) return undefined;
  const promotedAt: number[] = [];
  for (let text; /^\d{1,15}$/.test((text = values.get(PROMOTED_AT + promotedAt.length) ?? ''));)
    promotedAt.push(Number(text));
  const epochFloor = Number(values.get(EPOCH_FLOOR)) || 0;
  return {
    isFenced: values.get(FENCED) === 'true',
    copyOf: values.get(COPY_OF),
    epochFloor,
    promotedAt,
    ...(values.has(KEY_SEED) && { keySeed: Number(values.get(KEY_SEED)) | 0 }),
  };
}

/** Whether the alteration fences a topic or lifts its fence. Undefined if it does anything else. */
export function fenceOrderIn({ resourceType, configs }: ConfigAlteration): boolean | undefined {
  if (resourceType !== ConfigResourceType.Topic || configs.length !== 1) return undefined;
  const { name, value, configOperation = 0 } = configs[0]!;
  if (name !== FENCED || configOperation > 1) return undefined;
  if (configOperation === 1 || value === 'false') return false;
  return value === 'true' || undefined;
}
