// What a schema file means, once parsed. docs/wire.md describes the text.
import type { ApiIdentity, VersionRange } from '../codec.js';

export const SCALARS = [
  'bool',
  'int8',
  'int16',
  'int32',
  'int64',
  'float64',
  'uuid',
  'string',
  'bytes',
  'records',
] as const;
export type Scalar = (typeof SCALARS)[number];

export interface Struct {
  /** The name of the generated type, such as `FetchRequestTopic`. */
  readonly name: string;
  readonly versions: VersionRange;
  readonly fields: readonly Field[];
}

export interface Field {
  readonly name: string;
  /** For an array, the type of its elements. */
  readonly type: Scalar | Struct;
  readonly isArray: boolean;
  /** Always within the versions of the struct that holds the field. */
  readonly versions: VersionRange;
  readonly nullableVersions: VersionRange | undefined;
  readonly tag: number | undefined;
  /** Undefined means the type's own: zero, false, empty, or a struct of defaults. */
  readonly defaultValue: number | boolean | null | undefined;
  readonly comment: string | undefined;
}

export interface Api extends ApiIdentity {
  readonly request: Struct;
  readonly response: Struct;
}

export function includes(range: VersionRange | undefined, version: number): boolean {
  return range !== undefined && version >= range.min && version <= range.max;
}

/** The struct and all those inside it. */
export function structsOf(struct: Struct): Struct[] {
  return [struct, ...struct.fields.flatMap(({ type }) => (typeof type === 'string' ? [] : structsOf(type)))];
}
