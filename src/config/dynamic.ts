// Broker configs that are set while the cluster runs, for one node or as the default of all.
import { checkBatchLimit } from './cross-checks.js';
import { define, type Definition } from './definition.js';
import { IGNORED_TUNING, MISPLACED } from './dynamic-ignored.js';
import { byteRate, LONG_MAX } from './quantities.js';
import { SCHEMA, type Settings, withGiven } from './schema.js';
import { bare, SettingError } from './setting-error.js';
import { HONOURED } from './topic-schema.js';
import { parseConfig, parseValue } from './values.js';

/** What was set on one resource, by Kafka's config name. */
export type Overrides = Readonly<Record<string, string>>;

/** In order of precedence. Both come before the node's settings. */
export interface DynamicConfigs {
  readonly broker: Overrides;
  readonly cluster: Overrides;
}

export const NOTHING_DYNAMIC: DynamicConfigs = { broker: {}, cluster: {} };

const rate = byteRate(0, LONG_MAX);
const MOVE_RATE = 'leader.replication.throttled.rate';
const MOVE_RATE_MIN = 1024;

/** `kafka-reassign-partitions` sets these. They are not settings, so they exist only while they are set. */
export const THROTTLES: Readonly<Record<string, Definition<number>>> = {
  [MOVE_RATE]: define(
    rate,
    LONG_MAX,
    'Replaces replica.move.bytes.per.second, for every move. At least 1 KiB applies.',
  ),
  'follower.replication.throttled.rate': define(rate, LONG_MAX, 'No effect: the sending node paces a move.'),
  'replica.alter.log.dirs.io.max.bytes.per.second': define(rate, LONG_MAX, 'No effect: a node has one directory.'),
};

export const DYNAMIC_SCHEMA: ReadonlyMap<string, Definition<unknown>> = new Map<string, Definition<unknown>>([
  ...Object.values(HONOURED).map((name) => [name, SCHEMA[name]] as const),
  ...Object.entries({ ...THROTTLES, ...IGNORED_TUNING, ...MISPLACED }),
]);

/** Throws SettingError, whose message can go to the client. */
export function checkBrokerOverrides(overrides: Overrides, settings: Settings): void {
  for (const [name, text] of Object.entries(overrides)) {
    const definition = DYNAMIC_SCHEMA.get(name);
    if (definition === undefined) {
      throw new SettingError(
        `Cannot update these configs dynamically: [${bare(name)}]; those that take effect: ${[...Object.values(HONOURED), MOVE_RATE].join(', ')}`,
      );
    }
    parseConfig(definition.type, text, name);
  }
  const { 'message.max.bytes': limitBytes } = withDynamic(settings, { broker: overrides, cluster: {} });
  checkBatchLimit('message.max.bytes', limitBytes, settings);
}

/** The settings in force. The overrides have passed `checkBrokerOverrides`, on this node or another. */
export function withDynamic(settings: Settings, { broker, cluster }: DynamicConfigs): Settings {
  const given: Record<string, unknown> = {};
  for (const [name, text] of Object.entries({ ...cluster, ...broker })) {
    const definition = DYNAMIC_SCHEMA.get(name);
    if (definition !== undefined && name in SCHEMA) given[name] = parseValue(definition.type, text, name);
    if (name !== MOVE_RATE) continue;
    given['replica.move.bytes.per.second'] = Math.max(parseValue(rate, text, name), MOVE_RATE_MIN);
  }
  return withGiven(settings, given);
}
