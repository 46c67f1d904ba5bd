// Fragments of source that the emitters share. A condition that is settled by the version ranges alone is the text
// 'true' or 'false', and leaves no branch in the output.
import type { VersionRange } from '../codec.js';
import type { Field, Scalar } from './schema.js';

interface ScalarForm {
  readonly type: string;
  /** The name of the Reader and Writer method. */
  readonly method: string;
  readonly zero: string;
  /** Set for types with a length, whose methods take `compact`. */
  readonly nullableMethod?: string;
}

const number = (method: string): ScalarForm => ({ type: 'number', method, zero: '0' });
const bytes: ScalarForm = { type: 'Buffer', method: 'bytes', zero: 'EMPTY_BYTES', nullableMethod: 'nullableBytes' };

export const SCALAR_FORMS: Record<Scalar, ScalarForm> = {
  bool: { type: 'boolean', method: 'boolean', zero: 'false' },
  int8: number('int8'),
  int16: number('int16'),
  int32: number('int32'),
  int64: number('int64'),
  float64: number('float64'),
  uuid: { type: 'string', method: 'uuid', zero: 'ZERO_UUID' },
  string: { type: 'string', method: 'string', zero: "''", nullableMethod: 'nullableString' },
  bytes,
  records: bytes,
};

/** Tests that the version is in `range`, given that it is in `known`. */
export function versionIn(range: VersionRange | undefined, known: VersionRange): string {
  if (range === undefined || range.min > known.max || range.max < known.min) return 'false';
  const tests = [];
  if (range.min > known.min) tests.push(`version >= ${range.min}`);
  if (range.max < known.max) tests.push(`version <= ${range.max}`);
  return tests.join(' && ') || 'true';
}

export function isFlexible(flexibleFrom: number, known: VersionRange): string {
  return versionIn({ min: flexibleFrom, max: Infinity }, known);
}

export function isNullable(field: Field): string {
  return versionIn(field.nullableVersions, field.versions);
}

export function choose(condition: string, ifTrue: string, ifFalse: string): string {
  if (condition === 'true') return ifTrue;
  return condition === 'false' ? ifFalse : `(${condition} ? ${ifTrue} : ${ifFalse})`;
}

export function both(first: string, second: string): string {
  return first === 'true' ? second : `${first} && ${second}`;
}

export function when(condition: string, lines: string[]): string[] {
  if (condition === 'true') return lines;
  return condition === 'false' ? [] : block(`if (${condition})`, lines);
}

export function block(head: string, lines: string[], tail = ''): string[] {
  return [`${head} {`, ...lines.map((line) => `  ${line}`), `}${tail}`];
}

export function defaultOf(field: Field): string {
  return field.defaultValue === undefined ? emptyOf(field) : String(field.defaultValue);
}

/** The type's own default, which also stands in for null in versions that have no null. */
export function emptyOf({ type, isArray }: Field): string {
  if (isArray) return '[]';
  if (typeof type === 'string') return SCALAR_FORMS[type].zero;
  return `{ ${type.fields.map((field) => `${field.name}: ${defaultOf(field)}`).join(', ')} }`;
}
