import { DYNAMIC_SCHEMA, type DynamicConfigs, NOTHING_DYNAMIC, type Overrides } from './dynamic.js';
import { HOUR_MS, INT_MAX } from './quantities.js';
import {
  defaultsFor,
  formatSetting,
  isLimitSet,
  SCHEMA,
  SETTING_NAMES,
  type SettingName,
  type Settings,
} from './schema.js';
import { BROKER_NAMES, TOPIC_SCHEMA } from './topic-schema.js';
import { type ConfigType, parseValue, type ValueType } from './values.js';

export type ConfigSource = 'topic' | 'group' | 'broker' | 'cluster' | 'static' | 'default';

export interface ConfigSynonym {
  readonly name: string;
  /** Null if unset or sensitive. */
  readonly value: string | null;
  readonly source: ConfigSource;
}

/** One entry of a DescribeConfigs reply. */
export interface ConfigDescription extends ConfigSynonym {
  readonly type: ConfigType;
  readonly sensitive: boolean;
  readonly readOnly: boolean;
  readonly documentation: string;
  /** Every place that gives the config a value, the one in force first. */
  readonly synonyms: readonly ConfigSynonym[];
}

/** Clients parse what they are told, so `7d` comes back in milliseconds. Digits come back as they are, unrounded. */
export function synonymsIn(
  overrides: Overrides,
  name: string,
  type: ValueType<unknown>,
  source: ConfigSource,
): ConfigSynonym[] {
  const text = overrides[name];
  if (text === undefined) return [];
  const isExact = type.configType === 'long' && /^\d+$/.test(text);
  return [{ name, value: isExact ? text : type.format(parseValue(type, text, name)), source }];
}

/** A timer limits these to 31 bits here, but they are described with Kafka's type. */
const LONG_IN_KAFKA: ReadonlySet<string> = new Set([
  'connections.max.idle.ms',
  'log.retention.check.interval.ms',
  'offsets.retention.check.interval.ms',
  'replica.lag.time.max.ms',
]);

/** A setting counts as static where it differs from its default, or where setting it at all changes what it means. */
export function describeSetting(name: SettingName, settings: Settings, dynamic: DynamicConfigs): ConfigDescription {
  const { type, description } = SCHEMA[name];
  const sensitive = type.configType === 'password';
  const value = formatSetting(name, settings);
  const defaultValue = formatSetting(name, defaultsFor(settings));
  const synonyms = dynamicSynonyms(name, type, dynamic);
  if (value !== defaultValue || isLimitSet(settings, name))
    synonyms.push({ name, value: sensitive ? null : value, source: 'static' });
  if (defaultValue !== null) synonyms.push({ name, value: defaultValue, source: 'default' });
  return { ...entry(name, LONG_IN_KAFKA.has(name) ? 'long' : type.configType, description, synonyms), sensitive };
}

export function describeSettings(settings: Settings, dynamic = NOTHING_DYNAMIC): ConfigDescription[] {
  const others = describeWhereSet(
    [...DYNAMIC_SCHEMA.keys()].filter((name) => !(name in SCHEMA)),
    dynamic,
  );
  const facts = factsOf(settings).filter(([name]) => !others.some((other) => other.name === name));
  return [
    ...SETTING_NAMES.map((name) => describeSetting(name, settings, dynamic)),
    ...others,
    ...facts.map(([name, type, value, documentation]) =>
      entry(name, type, documentation, [{ name, value, source: 'default' }]),
    ),
  ];
}

/** Only what was set as the default of all nodes. */
export function describeClusterDefaults(cluster: Overrides): ConfigDescription[] {
  return describeWhereSet([...DYNAMIC_SCHEMA.keys()], { broker: {}, cluster });
}

function describeWhereSet(names: readonly string[], dynamic: DynamicConfigs): ConfigDescription[] {
  return names.flatMap((name) => {
    const { type, description } = DYNAMIC_SCHEMA.get(name)!;
    const synonyms = dynamicSynonyms(name, type, dynamic);
    return synonyms.length === 0 ? [] : entry(name, type.configType, description, synonyms);
  });
}

function dynamicSynonyms(name: string, type: ValueType<unknown>, { broker, cluster }: DynamicConfigs): ConfigSynonym[] {
  return [...synonymsIn(broker, name, type, 'broker'), ...synonymsIn(cluster, name, type, 'cluster')];
}

function entry(name: string, type: ConfigType, documentation: string, synonyms: ConfigSynonym[]): ConfigDescription {
  const { value, source } = synonyms[0] ?? { value: null, source: 'default' };
  return { name, value, source, type, sensitive: false, readOnly: !DYNAMIC_SCHEMA.has(name), documentation, synonyms };
}

type Fact = [name: string, type: ConfigType, value: string, documentation: string];

/** Not settings here, but Kafka's tools look them up. */
function factsOf(settings: Settings): Fact[] {
  const inHours = (ms: number): string => String(ms < 0 ? -1 : Math.min(Math.floor(ms / HOUR_MS), INT_MAX));
  const internalReplicas = String(defaultsFor(settings)['default.replication.factor']);
  return [
    ['broker.id', 'int', String(settings['node.id']), 'The same as node.id.'],
    ['log.dirs', 'list', settings['data.dir'], 'The same as data.dir.'],
    ['log.retention.hours', 'int', inHours(settings['log.retention.ms']), 'The setting log.retention.ms, in hours.'],
    ['log.roll.hours', 'int', inHours(settings['log.roll.ms']), 'The setting log.roll.ms, in hours.'],
    ['offsets.topic.replication.factor', 'int', internalReplicas, 'Replicas of the internal partitions.'],
    // Without a version, kafbat UI turns off editing single configs.
    ['inter.broker.protocol.version', 'string', '4.4', 'The Kafka release whose client protocol is served.'],
    ...[...TOPIC_SCHEMA].flatMap(([topicName, { type, fallback, description, inheritsFrom }]): Fact[] => {
      const name = BROKER_NAMES[topicName];
      return inheritsFrom || name === undefined ? [] : [[name, type.configType, type.format(fallback), description]];
    }),
  ];
}
