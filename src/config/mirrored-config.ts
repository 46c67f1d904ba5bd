// Which of a copy's configs are its source's, and what they become here.
import { batchBytesCeiling } from './cross-checks.js';
import { hasObjectStore } from './object-store.js';
import type { Settings } from './schema.js';
import { SettingError } from './setting-error.js';
import { checkTopicOverrides, type TopicOverrides } from './topic-config.js';
import { TOPIC_SCHEMA } from './topic-schema.js';

/** These decide what is kept, so they are pinned to the source's values even where it has them by default. */
const EFFECTIVE = new Set([
  'cleanup.policy',
  'retention.ms',
  'retention.bytes',
  'delete.retention.ms',
  'min.compaction.lag.ms',
  'max.compaction.lag.ms',
  'message.timestamp.type',
  'message.timestamp.before.max.ms',
  'message.timestamp.after.max.ms',
  'max.message.bytes',
]);
/** These are about the source's own brokers. */
const NEVER = /^(min\.insync\.replicas|.*\.throttled\.replicas)$/;
/** Taken when the copy is made, and this cluster's own from then on. */
const AT_FIRST = /^(remote\.|local\.retention\.|key\.routing$)/;

export interface SourceConfig {
  readonly name: string;
  readonly value: string | null;
  /** Set on the topic itself. */
  readonly isOwn: boolean;
  /** Set nowhere. */
  readonly isBuiltIn: boolean;
}

export interface MirroredConfig {
  readonly config: TopicOverrides;
  /** What does not carry over, or not as it is. */
  readonly losses: readonly { readonly name: string; readonly reason: string }[];
}

/** Whether a copy's value follows its source's, so that nobody else may change it. */
export function isFollowed(name: string): boolean {
  return !NEVER.test(name) && !AT_FIRST.test(name);
}

/** `before` is the copy's config, unless it is yet to be made. The result passes `checkTopicOverrides`. */
export function mirroredConfig(
  source: readonly SourceConfig[],
  settings: Settings,
  before?: TopicOverrides,
): MirroredConfig {
  let config: TopicOverrides = {};
  const losses: { name: string; reason: string }[] = [];
  const add = (name: string, value: string): void => {
    try {
      checkTopicOverrides({ ...config, [name]: value }, settings);
      config = { ...config, [name]: value };
    } catch (error) {
      if (!(error instanceof SettingError)) throw error;
      losses.push({ name, reason: error.message });
    }
  };
  // A config that is refused because of another must be the less important of the two.
  const ranked = source.toSorted((a, b) => Number(EFFECTIVE.has(b.name)) - Number(EFFECTIVE.has(a.name)));
  for (const { name, value, isOwn, isBuiltIn } of ranked) {
    if (value === null || !(isOwn || EFFECTIVE.has(name)) || NEVER.test(name)) continue;
    if (before !== undefined && AT_FIRST.test(name)) continue;
    if (!TOPIC_SCHEMA.has(name)) losses.push({ name, reason: 'There is no such config here.' });
    else if (name !== 'max.message.bytes') add(name, value);
    else if (Number(value) > batchBytesCeiling(settings)) {
      const ceilingBytes = batchBytesCeiling(settings);
      const takesPayloads = hasObjectStore(settings);
      if (!takesPayloads) add(name, String(ceilingBytes));
      const advice = takesPayloads ? ', apart from its large values' : '';
      losses.push({ name, reason: `memory.budget.bytes allows a batch of ${ceilingBytes} bytes${advice}.` });
    }
    // A limit that is set also holds for large values, which a default does not.
    else if (!isBuiltIn || Number(value) !== settings['message.max.bytes']) add(name, value);
  }
  const own = Object.entries(before ?? {}).filter(([name]) => !isFollowed(name));
  return { config: { ...config, ...Object.fromEntries(own) }, losses };
}
