// Every quota, with how it is written. Parsing, the CLI, HTTP, Kafka's quota APIs and the metrics all read this table.
import { nearestName } from '../../config/nearest.js';
import {
  displaySize,
  duration,
  INT_MAX,
  integer,
  KiB,
  MINUTE_MS,
  SECOND_MS,
  size,
  withoutPerSecond,
} from '../../config/quantities.js';
import { quote, SettingError } from '../../config/setting-error.js';

interface Measure {
  /** For messages and help. */
  readonly allowed: string;
  readonly parse: (text: string) => number | undefined;
  /** Rounded, as a person would write it. */
  display(value: number): string;
}

export interface QuotaDefinition extends Measure {
  readonly summary: string;
  /** The key of Kafka's client quota that means the same, and how many of our units make one of its own. */
  readonly kafka?: { readonly key: string; readonly factor: number };
}

/** Any larger number of bytes could not be added to exactly. */
const BYTES_MAX = 1e15;
const REQUEST_MS_MAX = 1000 * SECOND_MS;
export const BURST_MS_MIN = 100;
const DECIMAL_UNITS = ['B', 'KB', 'MB', 'GB', 'TB'];

function bytes(min: number, example: string): Measure {
  const parse = (text: string) => size(min, BYTES_MAX).parse(text);
  return { allowed: `a size such as ${example}, from ${min}B to 1000TB`, parse, display: displayBytes };
}

function count(min: number, max = INT_MAX): Measure {
  const type = integer(min, max);
  return { allowed: type.allowed, parse: (text) => type.parse(text), display: (value) => String(Math.round(value)) };
}

function perSecond(measure: Measure): Measure {
  return {
    allowed: measure.allowed,
    parse: (text) => measure.parse(withoutPerSecond(text)),
    display: (value) => `${measure.display(value)}/s`,
  };
}

/** Milliseconds in each second. */
const busyTime = perSecond({
  allowed: 'a time such as 250ms/s, or a share of one core such as 25%, from 1ms/s to 1000s/s',
  parse(text) {
    const percent = /^(\d+(?:\.\d)?) ?%$/.exec(text)?.[1];
    const inMs = percent === undefined ? text : String(Math.round(Number(percent) * 10));
    return duration(1, REQUEST_MS_MAX).parse(inMs);
  },
  display: (value) => `${value < 10 ? rounded(value) : Math.round(value)}ms`,
});

/** Each is the level of disk pressure at which a tenant loses its bursts. */
export const Priority = { low: 1, normal: 2, high: 3 } as const;

const priority: Measure = {
  allowed: 'low, normal or high',
  parse: (text) => Object.entries(Priority).find((entry) => entry.map(String).includes(text.toLowerCase()))?.[1],
  display: (value) => Object.keys(Priority)[value - 1]!,
};

const DEFINITIONS = {
  'produce.bytes': {
    ...perSecond(bytes(1, '5MB/s')),
    summary: 'Bytes of produced batches, as compressed',
    kafka: { key: 'producer_byte_rate', factor: 1 },
  },
  'produce.records': { ...perSecond(count(1)), summary: 'Produced records' },
  'fetch.bytes': {
    ...perSecond(bytes(1, '10MB/s')),
    summary: 'Bytes of fetched batches, as compressed',
    kafka: { key: 'consumer_byte_rate', factor: 1 },
  },
  'request.time': {
    ...busyTime,
    summary: 'Time that nodes spend on requests and replies',
    kafka: { key: 'request_percentage', factor: 10 },
  },
  'storage.bytes': { ...bytes(0, '1GB'), summary: 'Stored bytes, counting one copy' },
  'object.bytes': { ...perSecond(bytes(1, '50MB/s')), summary: 'Bytes of large payloads, in and out together' },
  'object.transfers': { ...count(1), summary: 'Transfers of large payloads that are under way' },
  'object.storage.bytes': { ...bytes(0, '100GB'), summary: 'Stored bytes of large payloads and open uploads' },
  partitions: { ...count(0), summary: 'Partitions of all topics' },
  groups: { ...count(0), summary: 'Consumer groups, empty ones included' },
  connections: { ...count(0), summary: 'Connections' },
  'requests.in.flight': { ...count(1), summary: 'Requests that have started and are not answered yet' },
  'producer.ids': { ...count(0, 100_000), summary: 'Producer ids that wrote in the last 15 minutes' },
  burst: { ...duration(BURST_MS_MIN, MINUTE_MS), summary: 'How much of each rate can be saved up (default: 1s)' },
  weight: { ...count(1, 1000), summary: 'Part of a node that it gets beside other busy tenants (default: 1)' },
  priority: { ...priority, summary: 'Under disk pressure, low loses its bursts first (default: normal)' },
} satisfies Record<string, QuotaDefinition>;

export type QuotaName = keyof typeof DEFINITIONS;
export const QUOTAS: Readonly<Record<QuotaName, QuotaDefinition>> = DEFINITIONS;
export const QUOTA_NAMES = Object.keys(QUOTAS) as QuotaName[];

export const RATE_NAMES = ['produce.bytes', 'produce.records', 'fetch.bytes', 'request.time', 'object.bytes'] as const;
export type RateName = (typeof RATE_NAMES)[number];
export const DEFAULT_BURST_MS = SECOND_MS;
export const DEFAULT_WEIGHT = 1;
/** These say how a tenant is served. They limit nothing, and have no usage. */
export const TRAIT_NAMES: readonly string[] = ['burst', 'weight', 'priority'] satisfies QuotaName[];

/** A number for each quota, in bytes, milliseconds or things. As a tenant's record, one that is absent is no limit. */
export type Quotas = Readonly<Partial<Record<QuotaName, number>>>;

/** Throws a `SettingError` that suggests the right name. */
export function parseQuotaName(text: string): QuotaName {
  const known = QUOTA_NAMES.find((name) => name === text);
  if (known !== undefined) return known;
  const nearest = QUOTA_NAMES.find((name) => QUOTAS[name].kafka?.key === text) ?? nearestName(text, QUOTA_NAMES);
  const advice = nearest === undefined ? `the quotas are ${QUOTA_NAMES.join(', ')}` : `did you mean ${nearest}?`;
  throw new SettingError(`there is no quota ${quote(text)}; ${advice}`);
}

/** Throws a `SettingError` that says what is allowed. */
export function parseQuota(name: QuotaName, given: string | number): number {
  const value = QUOTAS[name].parse(String(given).trim());
  if (value !== undefined) return value;
  throw new SettingError(`${name} cannot be ${quote(String(given))}; allowed: ${QUOTAS[name].allowed}`);
}

/** How every refusal names the limit. */
export function quotaMessage(name: QuotaName, limit: number): string {
  return `The tenant's quota ${name}=${QUOTAS[name].display(limit)} does not allow this.`;
}

function displayBytes(value: number): string {
  if (value > 0 && value % KiB === 0 && value % 1000 !== 0 && /^\d{1,3}\D/.test(displaySize(value)))
    return displaySize(value);
  const power = DECIMAL_UNITS.findLastIndex((_, at) => at === 0 || value >= 1000 ** at);
  return `${power === 0 ? Math.round(value) : rounded(value / 1000 ** power)}${DECIMAL_UNITS[power]}`;
}

function rounded(value: number): number {
  return Math.round(value * 100) / 100;
}
