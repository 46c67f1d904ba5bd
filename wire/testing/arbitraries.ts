import fc from 'fast-check';
import { ZERO_UUID } from '../codec.js';
import { includes, type Field, type Scalar, type Struct } from '../generator/schema.js';
import type { RecordInput } from '../records.js';

export const SEED = 20_240;

const bytes = fc.uint8Array({ maxLength: 200, size: 'medium' }).map((array) => Buffer.from(array));
const text = fc.string({ unit: 'grapheme' });

const SCALARS: Record<Scalar, { values: fc.Arbitrary<unknown>; zero: unknown }> = {
  bool: { values: fc.boolean(), zero: false },
  int8: { values: fc.integer({ min: -128, max: 127 }), zero: 0 },
  int16: { values: fc.integer({ min: -32768, max: 32767 }), zero: 0 },
  int32: { values: fc.integer(), zero: 0 },
  int64: { values: fc.maxSafeInteger(), zero: 0 },
  float64: { values: fc.double({ noNaN: true }), zero: 0 },
  uuid: {
    values: fc.uint8Array({ minLength: 16, maxLength: 16 }).map((id) => Buffer.from(id).toString('base64url')),
    zero: ZERO_UUID,
  },
  string: { values: text, zero: '' },
  bytes: { values: bytes, zero: Buffer.alloc(0) },
  records: { values: bytes, zero: Buffer.alloc(0) },
};

/** Any message that a decoder could return for this version. */
export function messages(struct: Struct, version: number): fc.Arbitrary<Record<string, unknown>> {
  const fields = struct.fields.map((field) => [field.name, fieldValues(field, version)] as const);
  return fc.record(Object.fromEntries(fields), { noNullPrototype: true });
}

function fieldValues(field: Field, version: number): fc.Arbitrary<unknown> {
  const fallback = fc.constant(defaultOf(field));
  if (!includes(field.versions, version)) return fallback;
  const single = typeof field.type === 'string' ? SCALARS[field.type].values : messages(field.type, version);
  const present = field.isArray ? fc.array(single, { maxLength: 3 }) : single;
  const values = includes(field.nullableVersions, version) ? fc.option(present) : present;
  return field.tag === undefined ? values : fc.oneof(values, fallback);
}

export function defaultsOf(struct: Struct): Record<string, unknown> {
  return Object.fromEntries(struct.fields.map((field) => [field.name, defaultOf(field)]));
}

function defaultOf({ defaultValue, isArray, type }: Field): unknown {
  if (defaultValue !== undefined) return defaultValue;
  if (isArray) return [];
  return typeof type === 'string' ? SCALARS[type].zero : defaultsOf(type);
}

export const recordLists: fc.Arbitrary<Required<RecordInput>[]> = fc.array(
  fc.record({
    key: fc.option(bytes),
    value: fc.option(
      fc.oneof(
        bytes,
        text.map((word) => Buffer.from(word.repeat(20))),
      ),
    ),
    headers: fc.array(fc.record({ key: text, value: fc.option(bytes) }), { maxLength: 3 }),
    timestampMs: fc.oneof(fc.constant(-1), fc.integer({ min: 0, max: 2 ** 45 })),
  }),
  { minLength: 1, maxLength: 6 },
);

const telling = fc.oneof(fc.constantFrom(0, 1, 0x7f, 0x80, 0xff), fc.nat(255));
const edits = fc.record({
  kind: fc.constantFrom('set', 'set', 'set', 'insert', 'remove', 'cut'),
  at: fc.nat(),
  byte: telling,
});

/** Functions that return a damaged copy. */
export const mutations: fc.Arbitrary<(original: Buffer) => Buffer> = fc
  .array(edits, { minLength: 1, maxLength: 3 })
  .map((list) => (original) => {
    const result = [...original];
    for (const { kind, at, byte } of list) {
      const index = at % Math.max(1, result.length);
      if (kind === 'set') result[index] = byte;
      else if (kind === 'insert') result.splice(index, 0, byte);
      else result.splice(index, kind === 'remove' ? 1 : Infinity);
    }
    return Buffer.from(result);
  });
