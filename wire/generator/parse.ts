import type { VersionRange } from '../codec.js';
import { SCALARS, structsOf, type Api, type Field, type Scalar, type Struct } from './schema.js';

const INDENT = 2;
const EVERY_VERSION: VersionRange = { min: 0, max: Infinity };

interface Line {
  readonly place: string;
  readonly words: readonly string[];
  readonly comment: string | undefined;
  /** The lines indented beneath it. */
  readonly children: Line[];
}

/** What the fields of a request or response have in common. */
interface Message {
  readonly name: string;
  readonly flexibleFrom: number;
}

export function parseSchema(text: string, fileName: string): Api {
  const [head, request, response, ...rest] = outline(text, fileName);
  if (head?.words[0] !== 'api' || request?.words[0] !== 'request' || response?.words[0] !== 'response' || rest[0]) {
    throw new Error(`${fileName}: expected the sections "api", "request" and "response", in that order`);
  }
  const match = /^api ([A-Z]\w*) key=(\d+) versions=(\d+-\d+)(?: flexible=(\d+)\+)?$/.exec(head.words.join(' '));
  if (match === null) fail(head, 'expected "api Name key=N versions=A-B flexible=C+"');
  const name = match[1]!;
  const versions = parseRange(head, match[3]!, EVERY_VERSION);
  const flexibleFrom = Number(match[4] ?? Infinity);
  const parseMessage = (line: Line, suffix: string): Struct => {
    const struct = parseStruct(line, '', versions, { name: name + suffix, flexibleFrom });
    const names = structsOf(struct).map((each) => each.name);
    refuseRepeats(line, 'struct', names);
    return struct;
  };
  return {
    name,
    key: Number(match[2]),
    versions,
    flexibleFrom,
    request: parseMessage(request, 'Request'),
    response: parseMessage(response, 'Response'),
  };
}

/** Turns indentation into a tree. */
function outline(text: string, fileName: string): Line[] {
  const roots: Line[] = [];
  const siblingsByDepth = [roots];
  for (const [index, source] of text.split('\n').entries()) {
    const [, indent = '', code = '', comment] = /^( *)([^#]*)(?:#(.*))?/.exec(source)!;
    if (code.trim() === '') continue;
    const words = code.trim().split(/\s+/);
    const line: Line = { place: `${fileName}:${index + 1}`, words, comment: comment?.trim(), children: [] };
    const depth = indent.length / INDENT;
    (siblingsByDepth[depth] ?? fail(line, `indent by ${INDENT} spaces a level`)).push(line);
    siblingsByDepth.splice(depth + 1, Infinity, line.children);
  }
  return roots;
}

function parseStruct(line: Line, name: string, versions: VersionRange, message: Message): Struct {
  const fields = line.children.map((child) => parseField(child, versions, message));
  const names = fields.map((field) => field.name);
  const tags = fields.flatMap((field) => field.tag ?? []);
  refuseRepeats(line, 'field', names);
  refuseRepeats(line, 'tag', tags);
  return { name: message.name + name, versions, fields };
}

function parseField(line: Line, within: VersionRange, message: Message): Field {
  const [name = '', typeWord = '', ...options] = line.words;
  if (!/^[a-z][A-Za-z0-9]*$/.test(name)) fail(line, `"${name}" is not a camelCase field name`);
  const versions = /^\d/.test(options[0] ?? '') ? parseRange(line, options.shift()!, within) : within;
  const isArray = typeWord.startsWith('[]');
  const type = parseType(line, isArray ? typeWord.slice(2) : typeWord, versions, message);

  let nullableVersions: VersionRange | undefined;
  let tag: number | undefined;
  let defaultValue: Field['defaultValue'];
  for (const option of options) {
    const value = option.slice(option.indexOf('=') + 1);
    if (option === 'nullable') nullableVersions = versions;
    else if (option.startsWith('nullable=')) nullableVersions = parseRange(line, value, versions);
    else if (/^tag=\d+$/.test(option)) tag = Number(value);
    else if (option === 'default=null') defaultValue = null;
    else if (option === 'default=true') defaultValue = true;
    else if (/^default=-?\d+$/.test(option)) defaultValue = Number(value);
    else fail(line, `unknown option "${option}"`);
  }

  const field = { name, type, isArray, versions, nullableVersions, tag, defaultValue, comment: line.comment };
  checkField(line, field, message);
  return field;
}

function parseType(line: Line, word: string, versions: VersionRange, message: Message): Scalar | Struct {
  if (line.children.length === 0) {
    return SCALARS.find((scalar) => scalar === word) ?? fail(line, `unknown type "${word}"`);
  }
  if (!/^[A-Z]\w*$/.test(word)) fail(line, `"${word}" has fields beneath it, so it needs a PascalCase name`);
  return parseStruct(line, word, versions, message);
}

function checkField(line: Line, field: Field, message: Message): void {
  const { type, isArray, nullableVersions, defaultValue } = field;
  const scalar = typeof type === 'string' && !isArray ? type : undefined;
  const isNumber = scalar !== undefined && /^(int|float)/.test(scalar);
  if (nullableVersions && (isNumber || scalar === 'bool' || scalar === 'uuid')) fail(line, `${scalar} cannot be null`);
  if (
    (defaultValue === null && !nullableVersions) ||
    (defaultValue === true && scalar !== 'bool') ||
    (typeof defaultValue === 'number' && !isNumber)
  ) {
    fail(line, `the default ${defaultValue} does not suit the type`);
  }
  if (field.tag === undefined) return;
  if (field.versions.min < message.flexibleFrom) fail(line, 'a tagged field can only be in flexible versions');
  if (nullableVersions && !isArray && typeof type !== 'string') fail(line, 'a tagged struct cannot be nullable');
}

/** `3`, `3-7` or `3+`. */
function parseRange(line: Line, word: string, within: VersionRange): VersionRange {
  const match = /^(\d+)(?:(\+)|-(\d+))?$/.exec(word) ?? fail(line, `"${word}" is not a range of versions`);
  const min = Number(match[1]);
  const max = match[2] ? within.max : Number(match[3] ?? min);
  if (min > max || min < within.min || max > within.max) {
    fail(line, `versions ${word} are not within ${within.min}-${within.max}`);
  }
  return { min, max };
}

function refuseRepeats(line: Line, kind: string, values: readonly (string | number)[]): void {
  const repeated = values.find((value, index) => values.indexOf(value) !== index);
  if (repeated !== undefined) fail(line, `${kind} ${repeated} appears twice`);
}

function fail(line: Line, problem: string): never {
  throw new Error(`${line.place}: ${problem}`);
}
