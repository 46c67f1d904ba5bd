// How a topic with `key.routing=stable` grows. Each growth is a routing epoch. From the moment that a leader knows of
// one, it refuses the keys whose shards have moved away, and it then records where its log ended: its cutover. The new
// partitions take no records until every older one has done so.
import { ErrorCode } from '../../wire/errors.js';
import { stableSeedOf } from '../../wire/key-routing.js';
import { hasStableRouting } from '../config/topic-config.js';
import type { ConfigRecord, Growth, TopicRecord } from './records.js';
import { Refusal } from './refusal.js';

/** Each growth has one for every partition before it, and they all live in the topic's record. */
const CUTOVERS_PER_TOPIC_MAX = 20_000;

export interface Cutover {
  readonly growthId: number;
  readonly index: number;
  readonly offset: number;
}

export function keySeedOf({ keySeed, tenant, name }: TopicRecord): number {
  return keySeed ?? stableSeedOf(tenant, name);
}

/** Undefined for the partitions that the topic was created with. */
export function growthAdding({ growths }: TopicRecord, index: number): Growth | undefined {
  return growths?.findLast(({ firstIndex }) => firstIndex <= index);
}

export function awaitsCutovers(record: TopicRecord, index: number): boolean {
  return growthAdding(record, index)?.cutovers?.includes(null) === true;
}

/** What the next growth of the topic starts with. */
export function openCutovers({ config, placement, growths = [] }: TopicRecord): Pick<Growth, 'cutovers'> | Refusal {
  if (!hasStableRouting(config)) return {};
  if (growths.reduce((sum, { firstIndex }) => sum + firstIndex, placement.length) <= CUTOVERS_PER_TOPIC_MAX)
    return { cutovers: placement.map(() => null) };
  const message = `A topic with key.routing=stable keeps a cutover for each partition that it had at each growth, and at most ${CUTOVERS_PER_TOPIC_MAX}.`;
  return new Refusal(ErrorCode.InvalidPartitions, message);
}

/** One that is recorded already stays, as groups may have acted on it. */
export function withCutovers(record: TopicRecord, found: readonly Cutover[]): TopicRecord {
  const growths = record.growths?.map((growth) => {
    if (growth.cutovers === undefined) return growth;
    const cutovers = [...growth.cutovers];
    for (const { growthId, index, offset } of found) if (growthId === growth.id) cutovers[index] ??= offset;
    return { ...growth, cutovers };
  });
  return { ...record, growths };
}

export function checkRoutingKept(before: ConfigRecord, after: ConfigRecord): Refusal | undefined {
  if (hasStableRouting(before) === hasStableRouting(after)) return undefined;
  return new Refusal(
    ErrorCode.InvalidConfig,
    'key.routing is chosen when a topic is created: a change would move its keys.',
  );
}
