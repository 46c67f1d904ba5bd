import { block, SCALAR_FORMS } from './expressions.js';
import type { Field, Struct } from './schema.js';

/** A struct as decoded, with every field present, and as given to an encoder, with every field optional. */
export function emitTypes(struct: Struct): string[] {
  const members = (declare: (field: Field) => string): string[] =>
    struct.fields.flatMap((field) => [...(field.comment ? [`/** ${field.comment} */`] : []), declare(field)]);
  return [
    ...block(
      `export interface ${struct.name}`,
      members((field) => `${field.name}: ${decodedType(field)};`),
    ),
    '',
    ...block(
      `export interface ${struct.name}Input`,
      members((field) => `${field.name}?: ${inputType(field)};`),
    ),
  ];
}

export function decodedType(field: Field): string {
  return elementType(field) + (field.isArray ? '[]' : '') + orNull(field);
}

export function elementType({ type }: Field): string {
  return typeof type === 'string' ? SCALAR_FORMS[type].type : type.name;
}

function inputType(field: Field): string {
  const element = elementType(field) + (typeof field.type === 'string' ? '' : 'Input');
  if (field.isArray) return `readonly ${element}[]${orNull(field)}`;
  return (field.type === 'records' ? 'Buffer | readonly Buffer[]' : element) + orNull(field);
}

function orNull(field: Field): string {
  return field.nullableVersions ? ' | null' : '';
}
