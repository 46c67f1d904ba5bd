import { decodedType, elementType } from './emit-types.js';
import {
  block,
  both,
  choose,
  defaultOf,
  isFlexible,
  isNullable,
  SCALAR_FORMS,
  versionIn,
  when,
} from './expressions.js';
import type { Field, Struct } from './schema.js';

/** Reads each field into a local and ends in one object literal, so that every version yields the same shape. */
export function emitDecoder(struct: Struct, flexibleFrom: number): string[] {
  const body = struct.fields.flatMap((field) => {
    const present = field.tag === undefined ? versionIn(field.versions, struct.versions) : 'false';
    if (field.isArray || field.tag !== undefined) {
      const declaration = `let ${local(field)}: ${decodedType(field)}`;
      const start = present === 'true' ? `${declaration};` : `${declaration} = ${defaultOf(field)};`;
      return [start, ...when(present, assign(field, flexibleFrom))];
    }
    return [`const ${local(field)} = ${choose(present, readSingle(field, flexibleFrom), defaultOf(field))};`];
  });
  return block(`function decode${struct.name}(reader: Reader, version: number): ${struct.name}`, [
    ...body,
    ...when(isFlexible(flexibleFrom, struct.versions), readTaggedFields(struct, flexibleFrom)),
    `return { ${struct.fields.map((field) => `${field.name}: ${local(field)}`).join(', ')} };`,
  ]);
}

/** The prefix keeps a field's name clear of keywords and of the decoder's own variables. */
function local(field: Field): string {
  return `$${field.name}`;
}

function assign(field: Field, flexibleFrom: number): string[] {
  const name = local(field);
  if (!field.isArray) return [`${name} = ${readSingle(field, flexibleFrom)};`];
  const compact = isFlexible(flexibleFrom, field.versions);
  const length = `${name}Length`;
  const readLength = choose(
    isNullable(field),
    `reader.arrayLength(${compact})`,
    `reader.requiredArrayLength(${compact})`,
  );
  const fill = [
    `${name} = new Array<${elementType(field)}>(${length});`,
    `for (let i = 0; i < ${length}; i++) ${name}[i] = ${readValue(field, compact)};`,
  ];
  return [
    `const ${length} = ${readLength};`,
    ...(field.nullableVersions ? [`if (${length} < 0) ${name} = null;`, ...block('else', fill)] : fill),
  ];
}

function readSingle(field: Field, flexibleFrom: number): string {
  const compact = isFlexible(flexibleFrom, field.versions);
  const required = readValue(field, compact);
  const nullable =
    typeof field.type === 'string'
      ? `reader.${SCALAR_FORMS[field.type].nullableMethod}(${compact})`
      : `(reader.int8() < 0 ? null : ${required})`;
  return choose(isNullable(field), nullable, required);
}

function readValue({ type }: Field, compact: string): string {
  if (typeof type !== 'string') return `decode${type.name}(reader, version)`;
  const { method, nullableMethod } = SCALAR_FORMS[type];
  return `reader.${method}(${nullableMethod ? compact : ''})`;
}

function readTaggedFields(struct: Struct, flexibleFrom: number): string[] {
  const tagged = struct.fields.filter((field) => field.tag !== undefined);
  if (tagged.length === 0) return ['reader.skipTaggedFields();'];
  return block('for (let left = reader.taggedFieldCount(); left > 0; left--)', [
    'const tag = reader.uvarint();',
    'const sizeBytes = reader.uvarint();',
    'const start = reader.position;',
    ...tagged.flatMap((field) =>
      when(both(versionIn(field.versions, struct.versions), `tag === ${field.tag}`), [
        ...assign(field, flexibleFrom),
        'reader.endTaggedField(start, sizeBytes);',
        'continue;',
      ]),
    ),
    'reader.skip(sizeBytes);',
  ]);
}
