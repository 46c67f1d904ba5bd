import {
  block,
  both,
  choose,
  defaultOf,
  emptyOf,
  isFlexible,
  isNullable,
  SCALAR_FORMS,
  versionIn,
  when,
} from './expressions.js';
import type { Field, Struct } from './schema.js';

export function emitEncoder(struct: Struct, flexibleFrom: number): string[] {
  return block(`function encode${struct.name}(writer: Writer, value: ${struct.name}Input, version: number): void`, [
    ...struct.fields
      .filter((field) => field.tag === undefined)
      .flatMap((field) => when(versionIn(field.versions, struct.versions), writeField(field, flexibleFrom))),
    ...when(isFlexible(flexibleFrom, struct.versions), writeTaggedFields(struct, flexibleFrom)),
  ]);
}

function writeField(field: Field, flexibleFrom: number): string[] {
  const compact = isFlexible(flexibleFrom, field.versions);
  const value = valueOf(field);
  if (typeof field.type === 'string' && !field.isArray) {
    const { nullableMethod } = SCALAR_FORMS[field.type];
    return [writeValue(field, value, compact, field.nullableVersions && nullableMethod)];
  }

  const name = `$${field.name}`;
  const write = field.isArray
    ? [
        `writer.arrayLength(${name}.length, ${compact});`,
        `for (let i = 0; i < ${name}.length; i++) ${writeValue(field, `${name}[i]!`, compact)}`,
      ]
    : [...when(isNullable(field), ['writer.int8(1);']), writeValue(field, name, compact)];
  const writeNull = field.isArray ? `writer.arrayLength(-1, ${compact});` : 'writer.int8(-1);';
  return [
    `const ${name} = ${value};`,
    ...(field.nullableVersions ? [`if (${name} === null) ${writeNull}`, ...block('else', write)] : write),
  ];
}

/** The field with its default filled in. It is null only in versions that can carry null. */
function valueOf(field: Field): string {
  const given = `value.${field.name}`;
  if (!field.nullableVersions) return `${given} ?? ${defaultOf(field)}`;
  const nullable =
    field.defaultValue === null ? `${given} ?? null` : `${given} === undefined ? ${emptyOf(field)} : ${given}`;
  return choose(isNullable(field), `(${nullable})`, `(${given} ?? ${emptyOf(field)})`);
}

function writeValue({ type }: Field, value: string, compact: string, methodOverride?: string): string {
  if (typeof type !== 'string') return `encode${type.name}(writer, ${value}, version);`;
  const form = SCALAR_FORMS[type];
  const method = type === 'records' ? 'records' : (methodOverride ?? form.method);
  return `writer.${method}(${value}${form.nullableMethod ? `, ${compact}` : ''});`;
}

function writeTaggedFields(struct: Struct, flexibleFrom: number): string[] {
  const tagged = struct.fields.filter((field) => field.tag !== undefined).sort((a, b) => a.tag! - b.tag!);
  return [
    ...tagged.map((field) => `const hasTag${field.tag} = ${differsFromDefault(field, struct, 'value')};`),
    `writer.uvarint(${tagged.map((field) => `(hasTag${field.tag} ? 1 : 0)`).join(' + ') || '0'});`,
    ...tagged.flatMap((field) =>
      when(`hasTag${field.tag}`, [
        `const start = writer.beginTaggedField(${field.tag});`,
        ...writeField(field, flexibleFrom),
        'writer.endTaggedField(start);',
      ]),
    ),
  ];
}

function differsFromDefault(field: Field, holder: Struct, holderName: string): string {
  const given = `${holderName}.${field.name}`;
  return both(versionIn(field.versions, holder.versions), `${given} !== undefined && ${differs(field, given)}`);
}

function differs(field: Field, given: string): string {
  const { type, isArray, defaultValue } = field;
  const hasLength = isArray || type === 'bytes' || type === 'records';
  if (defaultValue === null || (typeof type === 'string' && !hasLength)) return `${given} !== ${defaultOf(field)}`;
  const tests =
    hasLength || typeof type === 'string'
      ? [`${given}.length > 0`]
      : type.fields.map((inner) => `(${differsFromDefault(inner, type, given)})`);
  return `(${[...(field.nullableVersions ? [`${given} === null`] : []), ...tests].join(' || ')})`;
}
