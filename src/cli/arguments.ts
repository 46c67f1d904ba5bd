import { duration, INT_MAX, integer, LONG_MAX } from '../config/quantities.js';
import { quote, SettingError } from '../config/setting-error.js';
import { parseValue, type ValueType } from '../config/values.js';

export const ID = integer(0, INT_MAX);
export const COUNT = integer(1, INT_MAX);

/** A parser for the value of `flag`. */
export function parsed<Value>(type: ValueType<Value>, flag: string): (text: string) => Value {
  return (text) => parseValue(type, text, flag);
}

/** The same for a flag that can be repeated, or given a comma-separated list. */
export function parsedList<Value>(type: ValueType<Value>, flag: string): (text: string, earlier?: Value[]) => Value[] {
  return (text, earlier = []) => [...earlier, ...text.split(',').map(parsed(type, flag))];
}

/** A place in a partition. */
export function parsePosition(text: string, flag: string): 'earliest' | 'latest' | number {
  const word = text.trim().toLowerCase();
  const position = word === 'earliest' || word === 'latest' ? word : integer(0, Number.MAX_SAFE_INTEGER).parse(word);
  if (position !== undefined) return position;
  throw new SettingError(`${flag} cannot be ${quote(text)}; allowed: earliest, latest or an offset`);
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

/** Of `--set`. The text is not repeated in the error, as it may be a secret that lost its key. */
export function splitAssignment(text: string, example: string): [name: string, value: string] {
  const at = text.indexOf('=');
  if (at <= 0) throw new SettingError(`--set needs KEY=VALUE, as in --set ${example}`);
  return [text.slice(0, at).trim(), text.slice(at + 1)];
}

/** Smaller numbers are seconds, or a year, which as milliseconds would quietly mean 1970. */
const UNIX_MS_MIN = 1e11;

/** Unix milliseconds, from those, a time with its zone, or a duration and `ago`. */
export function parseTime(given: string, nowMs: number, flag: string): number {
  const text = given.trim();
  const span = /^(.*[a-z]) ?ago$/i.exec(text)?.[1];
  const agoMs = span === undefined ? undefined : duration(0, LONG_MAX).parse(span.trim());
  if (agoMs !== undefined) return Math.max(0, nowMs - agoMs);
  if (/^\d{1,15}$/.test(text) && (Number(text) >= UNIX_MS_MIN || Number(text) === 0)) return Number(text);
  const [, day, time, zone] =
    /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|UTC|[+-]\d\d:?\d\d)$/i.exec(text) ?? [];
  const timeMs = Date.parse(`${day}T${time}${zone?.toUpperCase().replace('UTC', 'Z')}`);
  // Date.parse takes 30 February for a day in March.
  if (timeMs >= 0 && new Date(`${day}T00:00Z`).toISOString().startsWith(day!)) return timeMs;
  throw new SettingError(
    `${flag} cannot be ${quote(given)}; allowed: a time with its zone such as 2026-05-01T12:00Z, "2h ago", or milliseconds since 1970`,
  );
}
