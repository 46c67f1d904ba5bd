import type { Definition } from './definition.js';
import { nearestName } from './nearest.js';
import { ALIASES, SCHEMA, SETTING_NAMES, type SettingName, type Settings } from './schema.js';
import { quote, SettingError } from './setting-error.js';
import { parseValue } from './values.js';

/** A value as a flag, a file or a program gives it. Undefined leaves the setting alone. */
export type GivenValue = string | number | boolean | readonly string[] | undefined;
export type GivenValues = Readonly<Record<string, GivenValue>>;
export type Environment = Readonly<Record<string, string | undefined>>;

const KNOWN_NAMES: readonly string[] = [...SETTING_NAMES, ...Object.keys(ALIASES)];

/** What people call a setting when they think of its flag, or of Kafka. */
const OTHER_NAMES = new Map<string, SettingName>([
  ['listen', 'listeners'],
  ['advertise', 'advertised.listeners'],
  ['http', 'http.listener'],
  ['etcd', 'etcd.endpoints'],
  ['zone', 'broker.rack'],
  ['peer', 'peer.listener'],
  ['broker.id', 'node.id'],
  ['log.dir', 'data.dir'],
  ['log.dirs', 'data.dir'],
  ['retention.ms', 'log.retention.ms'],
  ['max.message.bytes', 'message.max.bytes'],
]);

function intendedName(typed: string): string | undefined {
  const nearest = nearestName(typed, [...KNOWN_NAMES, ...OTHER_NAMES.keys()]);
  return nearest === undefined ? undefined : (OTHER_NAMES.get(nearest) ?? nearest);
}

/** Parses the values of one source. `subjectOf` says how messages refer to a key of that source. */
export function parseSource(values: GivenValues, subjectOf: (name: string) => string): Partial<Settings> {
  for (const name of Object.keys(values)) {
    if (KNOWN_NAMES.includes(name)) continue;
    const intended = intendedName(name);
    const hint = intended === undefined ? 'docs/configuration.md lists them all' : `did you mean ${intended}?`;
    throw new SettingError(`${subjectOf(quote(name))} is not a setting; ${hint}`);
  }
  const parsed: Record<string, unknown> = {};
  for (const [name, { setting, unitMs, type }] of Object.entries(ALIASES)) {
    if (values[name] === undefined) continue;
    const count = parseValue(type, String(values[name]), subjectOf(name));
    parsed[setting] = count === -1 ? -1 : count * unitMs;
  }
  for (const name of SETTING_NAMES) {
    const { type }: Definition<unknown> = SCHEMA[name];
    const value = values[name];
    if (value === undefined) continue;
    if (Array.isArray(value) && type.configType !== 'list') {
      throw new SettingError(`${subjectOf(name)} cannot be a list; allowed: ${type.allowed}`);
    }
    parsed[name] = parseValue(type, String(value), subjectOf(name));
  }
  return parsed as Partial<Settings>;
}

const VARIABLE_PREFIX = 'QUORATE_';

export function variableName(settingName: string): string {
  return VARIABLE_PREFIX + settingName.toUpperCase().replaceAll('.', '_');
}

export function parseEnvironment(environment: Environment): Partial<Settings> {
  for (const variable of unknownVariables(environment)) {
    const intended = intendedName(variable.slice(VARIABLE_PREFIX.length));
    if (intended === undefined) continue;
    throw new SettingError(`the variable ${quote(variable)} is not a setting; did you mean ${variableName(intended)}?`);
  }
  // Templates and compose files turn a missing value into an empty one, so empty means unset.
  const values = Object.fromEntries(KNOWN_NAMES.map((name) => [name, environment[variableName(name)] || undefined]));
  return parseSource(values, (name) => `${name} (from ${variableName(name)})`);
}

/**
 * QUORATE_* variables that name no setting. Those that look like a slip stop the start. The rest deserve only a
 * warning, because deployments and scripts have variables of their own.
 */
export function unknownVariables(environment: Environment): string[] {
  const known = new Set(KNOWN_NAMES.map(variableName));
  return Object.entries(environment)
    .filter(
      ([name, value]) => name.startsWith(VARIABLE_PREFIX) && !known.has(name) && value && !isServiceLink(name, value),
    )
    .map(([name]) => name);
}

/** Kubernetes gives every pod such variables for each Service whose name starts with "quorate". */
function isServiceLink(name: string, value: string): boolean {
  return (
    /_SERVICE_(HOST|PORT(_\w+)?)$|_PORT_\d+_(TCP|UDP|SCTP)(_[A-Z]+)?$/.test(name) ||
    (name.endsWith('_PORT') && /^(tcp|udp|sctp):\/\//.test(value))
  );
}
