import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { displaySize, KiB } from './quantities.js';
import { quote, SettingError } from './setting-error.js';
import type { GivenValue, GivenValues } from './sources.js';

export interface ConfigFile {
  readonly path: string;
  /** By dotted name, whether the file nested them or not. */
  readonly values: GivenValues;
}

const FILE_BYTES_MAX = 64 * KiB;
const DEPTH_MAX = 8;
const TOO_DEEP = `it is nested more than ${DEPTH_MAX} deep`;

export async function readConfigFile(path: string): Promise<ConfigFile> {
  try {
    const tree = await parseYaml(await readText(path));
    const values = new Map<string, GivenValue>();
    if (tree instanceof Map) flatten(tree, [], values);
    else if (tree !== null) throw new Error('expected YAML lines of the form "key: value", not "key=value" or a list');
    return { path, values: Object.fromEntries(values) };
  } catch (cause) {
    throw new SettingError(`cannot use the config file ${path}: ${(cause as Error).message}`, { cause });
  }
}

async function readText(path: string): Promise<string> {
  const bytes = await buffer(createReadStream(path, { end: FILE_BYTES_MAX }));
  if (bytes.length > FILE_BYTES_MAX) throw new Error(`it is larger than the limit of ${displaySize(FILE_BYTES_MAX)}`);
  if (!isUtf8(bytes)) throw new Error('it is not UTF-8 text; save it as UTF-8');
  // YAML ends a line at a lone CR. The library does not, and would take a file that opens with a comment for empty.
  const text = new TextDecoder().decode(bytes).replaceAll(/\r\n?/g, '\n');
  if (/^```/m.test(text)) throw new Error('it still has the ``` lines of the page that it was copied from');
  // Web pages turn indents into no-break spaces, which nobody can see. Those within a value are left alone.
  return text.replaceAll(/^[ \u00a0]*(?:(?:[\w.]+:|-)[ \u00a0]+)?/gm, (lead) => lead.replaceAll('\u00a0', ' '));
}

async function parseYaml(text: string): Promise<unknown> {
  const { Lexer, Parser, parseDocument } = await import('yaml');
  // Building the document recurses, and running out of stack there can abort the process. This pass does not.
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    Array.from(parser.next(lexeme));
    // The stack also holds the document and the current scalar.
    if (parser.stack.length > DEPTH_MAX + 2) throw new Error(TOO_DEEP);
  }
  // Scalars stay text for our own parsers: YAML's numbers would round Long.MAX_VALUE and rewrite a token like 007.
  const document = parseDocument(text, { schema: 'failsafe', customTags: ['null'] });
  // The library's messages quote the source, which may be a secret, so only the kind and the line are passed on.
  const [problem] = [...document.errors, ...document.warnings];
  if (problem !== undefined) {
    const kind = problem.code.toLowerCase().replaceAll('_', ' ');
    throw new Error(`line ${problem.linePos?.[0].line} is not valid YAML (${kind})`);
  }
  try {
    return document.toJS({ mapAsMap: true });
  } catch {
    throw new Error('a YAML alias is undefined or used too often; put a value that starts with * in quotes');
  }
}

function flatten(mapping: Map<unknown, unknown>, parents: readonly string[], values: Map<string, GivenValue>): void {
  // An alias can make a mapping contain itself.
  if (parents.length >= DEPTH_MAX) throw new Error(TOO_DEEP);
  for (const [key, value] of mapping) {
    if (typeof key !== 'string') throw new Error('every key must be text');
    const name = [...parents, key].join('.');
    if (value === null) continue;
    if (value instanceof Map) flatten(value, [...parents, key], values);
    else if (values.has(name)) throw new Error(`${quote(name)} is set twice`);
    else if (typeof value === 'string' || isTextList(value)) values.set(name, value);
    else throw new Error(`${quote(name)} must be a plain value or a list of them; put an IPv6 address in quotes`);
  }
}

function isTextList(value: unknown): value is string[] {
  return Array.isArray(value) && value.every((item) => typeof item === 'string');
}
