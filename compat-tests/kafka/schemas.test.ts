// Both sides are reduced to one line for each field at each version, so that a failure names the field.
import { fileURLToPath } from 'node:url';
import { beforeAll, expect, test } from 'vitest';
import { QUICK_START_FLAGS } from '../../scripts/cluster/kafka.js';
import { runCommand } from '../../scripts/tools/command.js';
import { ensureJava } from '../../scripts/tools/java.js';
import { ensureKafka } from '../../scripts/tools/kafka.js';
import { loadSchemas } from '../../wire/generator/load.js';
import { includes, type Struct } from '../../wire/generator/schema.js';
import { versionsOf } from '../../wire/testing/codecs.js';

interface KafkaField {
  name: string;
  type: string;
  versions: string;
  nullableVersions?: string;
  taggedVersions?: string;
  flexibleVersions?: string;
  tag?: number | string;
  default?: string | number | boolean;
  fields?: KafkaField[];
}

interface KafkaMessage {
  apiKey: number;
  validVersions: string;
  flexibleVersions: string;
  latestVersionUnstable?: boolean;
  fields: KafkaField[];
  commonStructs?: { name: string; fields: KafkaField[] }[];
}

/** Where our range is not Kafka's range of stable versions. docs/compatibility.md gives the reasons. */
const OTHER_RANGES: Record<string, string> = {
  Produce: '0-13',
  ApiVersions: '0-4',
  AddPartitionsToTxn: '0-3',
};

const MESSAGES = [...loadSchemas().values()].flatMap((api) => [
  { api, name: `${api.name}Request`, struct: api.request },
  { api, name: `${api.name}Response`, struct: api.response },
]);
const definitions = new Map<string, KafkaMessage | null>();

beforeAll(async () => {
  const java = await ensureJava();
  const program = fileURLToPath(new URL('PrintDefinitions.java', import.meta.url));
  const names = MESSAGES.map(({ name }) => name);
  const args = [...QUICK_START_FLAGS, '-cp', await ensureKafka(), program, ...names];
  const printed = JSON.parse(await runCommand(java.command, args, java.env)) as (KafkaMessage | null)[];
  names.forEach((name, index) => definitions.set(name, printed[index] ?? null));
});

function definitionOf(name: string): KafkaMessage {
  const definition = definitions.get(name);
  if (!definition) throw new Error(`Kafka defines no ${name}`);
  return definition;
}

function parseRange(text = 'none') {
  if (text === 'none') return { min: Infinity, max: -1 };
  const [min = 0, max = min] = text.split(/[-+]/).map((part) => (part === '' ? Infinity : Number(part)));
  return { min, max };
}

function lineOf(path: string, type: string, traits: { nullable: boolean; tag?: number; initial?: unknown }): string {
  const { nullable, tag, initial = '' } = traits;
  // Our schemas leave a default of zero, false or empty unsaid. Beyond 2^53 they are approximate.
  const value = typeof initial === 'string' && /^-?(0x)?[\da-f]+$/i.test(initial) ? Number(initial) : initial;
  const text = ['', '0', 'false'].includes(String(value)) ? 'none' : String(value);
  return `${path.toLowerCase()} ${type} nullable=${nullable} tag=${tag ?? 'none'} default=${text}`;
}

function ourLines(struct: Struct, version: number, prefix = ''): string[] {
  return struct.fields
    .filter((field) => includes(field.versions, version))
    .flatMap(({ name, type, isArray, nullableVersions, tag, defaultValue }) => [
      lineOf(prefix + name, `${isArray ? '[]' : ''}${typeof type === 'string' ? type : 'struct'}`, {
        nullable: includes(nullableVersions, version),
        tag,
        initial: defaultValue,
      }),
      ...(typeof type === 'string' ? [] : ourLines(type, version, `${prefix}${name}.`)),
    ]);
}

function kafkaLines(message: KafkaMessage, fields: KafkaField[], version: number, prefix = ''): string[] {
  const applies = (range: string | undefined) => includes(parseRange(range), version);
  return fields
    .filter((field) => applies(field.versions))
    .flatMap((field) => {
      if (field.flexibleVersions !== undefined) throw new Error(`${field.name} has flexible versions of its own`);
      const element = field.type.replace('[]', '');
      const inner = field.fields ?? message.commonStructs?.find(({ name }) => name === element)?.fields;
      const line = lineOf(prefix + field.name, inner ? field.type.replace(element, 'struct') : field.type, {
        nullable: applies(field.nullableVersions),
        tag: applies(field.taggedVersions) ? Number(field.tag) : undefined,
        initial: field.default,
      });
      return [line, ...kafkaLines(message, inner ?? [], version, `${prefix}${field.name}.`)];
    });
}

test.each(MESSAGES)('$name is as Kafka defines it', ({ api, name, struct }) => {
  const message = definitionOf(name);
  const valid = parseRange(message.validVersions);
  const stableMax = valid.max - Number(definitionOf(`${api.name}Request`).latestVersionUnstable ?? false);
  const otherRange = OTHER_RANGES[api.name];

  expect(api.key).toBe(message.apiKey);
  expect(api.flexibleFrom).toBe(parseRange(message.flexibleVersions).min);
  expect(otherRange, 'an exception that is no longer one').not.toBe(`${valid.min}-${stableMax}`);
  expect(api.versions).toEqual(parseRange(otherRange ?? `${valid.min}-${stableMax}`));
  for (const version of versionsOf(api)) {
    const expected = kafkaLines(message, message.fields, version);
    // Where Kafka gives a nullable string no default, ours may start as null: sarama takes any message for a failure.
    const found = ourLines(struct, version).map((line) =>
      expected.includes(line) ? line : line.replace(/( string nullable=true tag=none default=)null$/, '$1none'),
    );
    expect(found, `version ${version}`).toEqual(expected);
  }
});
