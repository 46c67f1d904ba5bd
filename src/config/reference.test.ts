import { readFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { format } from 'prettier';
import { expect, test } from 'vitest';
import type { Definition } from './definition.js';
import { THROTTLES } from './dynamic.js';
import { IGNORED_TUNING } from './dynamic-ignored.js';
import type { Quantity } from './quantities.js';
import { SCHEMA } from './schema.js';
import { FIXED, HONOURED, KEY_ROUTING, TIERING, WITHOUT_EFFECT } from './topic-schema.js';

const PAGE = fileURLToPath(new URL('../../docs/configuration.md', import.meta.url));

const code = (text: string) => (text === '' ? 'none' : `\`${text}\``);

function table(headings: string[], rows: string[][]): string {
  return [headings, headings.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

function defaultOf({ type, fallback }: Definition<unknown>): string {
  if (fallback === undefined) return 'none';
  return code('display' in type ? (type as Quantity).display(fallback as number) : type.format(fallback));
}

function definitionTable(heading: string, definitions: Record<string, Definition<unknown>>): string {
  const rows = Object.entries(definitions).map(([name, definition]) => {
    return [code(name), defaultOf(definition), definition.type.allowed, definition.description];
  });
  return table([heading, 'Default', 'Allowed', 'Meaning'], rows);
}

function reference(): string {
  const honoured = Object.entries(HONOURED).map((names) => names.map(code));
  const fixed = Object.entries(FIXED).map(([name, { type }]) => [code(name), type.allowed]);
  return [
    '## Settings',
    definitionTable('Setting', SCHEMA),
    '## Topic configs',
    "Topics take Kafka 4's configs. Each is honoured, refused or without effect. Any other name is refused.",
    '### Honoured',
    table(['Config', 'Setting that gives its default and allowed values'], honoured),
    '### For tiered storage',
    definitionTable('Config', TIERING),
    '### Of a topic alone',
    definitionTable('Config', { 'key.routing': KEY_ROUTING }),
    '### Refused, unless at the default',
    table(['Config', 'Allowed'], fixed),
    '### Accepted without effect',
    definitionTable('Config', WITHOUT_EFFECT),
    '## Dynamic broker configs',
    "The settings under [Honoured](#honoured) can be [changed while the cluster runs](operations.md#changing-configs), and so can these. As in Kafka, a topic's config that is set on a broker is stored and has no effect. Any other name is refused.",
    table(
      ['Config', 'Meaning'],
      Object.entries({ ...THROTTLES, ...IGNORED_TUNING }).map(([name, { description }]) => [code(name), description]),
    ),
  ].join('\n\n');
}

test('the reference in docs/configuration.md matches the schema', async () => {
  const [prose] = /^.*?<!-- The rest is generated.*?-->/s.exec(await readFile(PAGE, 'utf8')) ?? [];
  expect(prose).toBeDefined();
  await expect(
    await format(`${prose}\n\n${reference()}`, { parser: 'markdown', singleQuote: true }),
  ).toMatchFileSnapshot(PAGE);
});
