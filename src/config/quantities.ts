import type { ValueType } from './values.js';

export const KiB = 1024;
export const MiB = 1024 * KiB;
export const GiB = 1024 * MiB;

export const SECOND_MS = 1000;
export const MINUTE_MS = 60 * SECOND_MS;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

/** Also the longest delay of a Node timer. */
export const INT_MAX = 2 ** 31 - 1;
/** The double nearest to Java's Long.MAX_VALUE, which Kafka's users write for "no limit". */
export const LONG_MAX = 2 ** 63;
const LONG_MAX_EXACT = 2n ** 63n - 1n;

/** Each unit's factor and spellings. The first spelling is the one that messages use. */
type Units = readonly (readonly [factor: number, ...spellings: string[]])[];

const DURATION_UNITS: Units = [
  [DAY_MS, 'd', 'day', 'days'],
  [HOUR_MS, 'h', 'hr', 'hrs', 'hour', 'hours'],
  [MINUTE_MS, 'm', 'min', 'mins', 'minute', 'minutes'],
  [SECOND_MS, 's', 'sec', 'secs', 'second', 'seconds'],
  [1, 'ms'],
  [7 * DAY_MS, 'w', 'week', 'weeks'],
];

// A bare K, M or G is left out: it means 1024s to Java and 1000s to Kubernetes.
const SIZE_UNITS: Units = [
  [1024 * GiB, 'TiB', 'Ti'],
  [GiB, 'GiB', 'Gi'],
  [MiB, 'MiB', 'Mi'],
  [KiB, 'KiB', 'Ki'],
  [1, 'B', 'byte', 'bytes'],
  [1e15, 'PB'],
  [1e12, 'TB'],
  [1e9, 'GB'],
  [1e6, 'MB'],
  [1e3, 'KB'],
];

export interface Quantity extends ValueType<number> {
  /** As a person would write it, such as `24h`. */
  display(value: number): string;
}

export function integer(min: number, max: number): Quantity {
  return quantity('a whole number', [], min, max);
}

export function duration(minMs: number, maxMs: number): Quantity {
  return quantity('a duration (ms, s, m, h, d)', DURATION_UNITS, minMs, maxMs);
}

export function size(minBytes: number, maxBytes: number): Quantity {
  return quantity('a size (B, KiB, MiB, GiB)', SIZE_UNITS, minBytes, maxBytes);
}

/** For Kafka's settings that count hours or minutes. A duration will do too, if it is a whole number of those. */
export function timeIn(unitMs: number, min: number): Quantity {
  const count = integer(min, INT_MAX);
  const parse = (text: string): number | undefined =>
    count.parse(/[a-z]$/i.test(text) ? String((duration(0, LONG_MAX).parse(text) ?? NaN) / unitMs) : text);
  return { ...count, allowed: `${count.allowed}, or a duration such as 7d`, parse };
}

/** Bytes a second, with or without the "/s". */
export function byteRate(minBytes: number, maxBytes: number): Quantity {
  const type = size(minBytes, maxBytes);
  const allowed = type.allowed.replace(/^a size \(.*?\)/, 'a rate such as 5MB/s or 64MiB/s,');
  return { ...type, allowed, parse: (text) => type.parse(withoutPerSecond(text)) };
}

/** With a small b it is bits to those who write it so, and sizes ignore case. So that is left to be refused. */
export function withoutPerSecond(text: string): string {
  return /[KMGT]b\s?\//.test(text) ? text : text.replace(/\s?\/\s?s(ec(ond)?)?$/i, '');
}

/** Adds -1, Kafka's way to switch a limit off. */
export function orUnlimited(type: Quantity): Quantity {
  return {
    ...type,
    allowed: `${type.allowed}, or -1 for no limit`,
    parse: (text) => (text === '-1' ? -1 : type.parse(text)),
  };
}

export const ratio: ValueType<number> = {
  configType: 'double',
  allowed: 'a number from 0 to 1',
  parse(text) {
    const value = Number(text);
    return text !== '' && value >= 0 && value <= 1 ? value : undefined;
  },
  format: String,
};

export function displaySize(sizeBytes: number): string {
  return withUnit(sizeBytes, SIZE_UNITS);
}

function quantity(noun: string, units: Units, min: number, max: number): Quantity {
  const display = (value: number): string => withUnit(value, units);
  return {
    configType: max > INT_MAX ? 'long' : 'int',
    allowed: `${noun} ${max === LONG_MAX ? `of at least ${display(min)}` : `from ${display(min)} to ${display(max)}`}`,
    parse(text) {
      const exact = parseExactly(text, units);
      return exact !== undefined && exact >= min && exact <= max && exact <= LONG_MAX_EXACT ? Number(exact) : undefined;
    },
    format: digits,
    display,
  };
}

function parseExactly(text: string, units: Units): bigint | undefined {
  const match = /^([+-]?\d[\d_]{0,30})(?:\.(\d{1,12}))?\s?([a-z]*)$/i.exec(text);
  if (match === null) return undefined;
  const [, whole = '', fraction = '', unit = ''] = match;
  // Without a unit, "1.000" is a thousand to half the world.
  if (unit === '' && fraction !== '') return undefined;
  const spelt = (spelling: string): boolean => spelling.toLowerCase() === unit.toLowerCase();
  const factor = unit === '' ? 1 : units.find(([, ...spellings]) => spellings.some(spelt))?.[0];
  if (factor === undefined) return undefined;
  const scaled = BigInt(whole.replaceAll('_', '') + fraction) * BigInt(factor);
  const divisor = 10n ** BigInt(fraction.length);
  return scaled % divisor === 0n ? scaled / divisor : undefined;
}

function digits(value: number): string {
  return String(value >= LONG_MAX ? LONG_MAX_EXACT : BigInt(value));
}

function withUnit(value: number, units: Units): string {
  const unit = units.find(([factor]) => value % factor === 0);
  return unit === undefined || value <= 0 || value >= LONG_MAX ? digits(value) : `${value / unit[0]}${unit[1]}`;
}
