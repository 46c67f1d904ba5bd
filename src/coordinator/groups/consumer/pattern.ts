// Subscriptions by pattern. RE2 matches in linear time, which JavaScript's own expressions do not.
import { createRequire } from 'node:module';
import type * as Re2 from 're2js';

/** With repetitions written out. Compiling and matching take time in proportion to this. */
const PATTERN_LENGTH_MAX = 4096;
/** RE2 refuses repetitions that multiply to more. */
const REPEATS_MAX = 1000;

/** What these take to compile, in plain characters. Ignoring case visits every code point of a range. */
const UNICODE_CLASS_COST = 64;
const FOLDED_RANGE_COST = 1024;

export interface Pattern {
  /** Instructions in its program. */
  readonly size: number;
  /** Whether it matches the whole name. */
  matches(name: string): boolean;
}

let library: typeof Re2 | undefined;

/** The pattern, or what is wrong with it. */
export function compilePattern(source: string): Pattern | string {
  if (source.length > PATTERN_LENGTH_MAX || expandedSize(source) > PATTERN_LENGTH_MAX) {
    return `with its repetitions written out, it is longer than ${PATTERN_LENGTH_MAX} characters`;
  }
  if (unicodeCost(source) > PATTERN_LENGTH_MAX) {
    return 'it has too many Unicode classes or ranges, and the names of topics are ASCII';
  }
  // Most brokers never see a pattern, and should not pay for the library when they start.
  library ??= createRequire(import.meta.url)('re2js') as typeof Re2;
  try {
    const compiled = library.RE2JS.compile(source);
    return { size: compiled.programSize(), matches: (name) => compiled.testExact(name) };
  } catch (error) {
    if (error instanceof library.RE2JSException) return error.message;
    throw error;
  }
}

/** An upper bound, found without parsing. */
function unicodeCost(source: string): number {
  const count = (part: RegExp): number => source.match(part)?.length ?? 0;
  const foldedRanges = /\(\?[msU]*i/.test(source) ? count(/-\\?\P{ASCII}|-\\x\{/gu) : 0;
  return count(/\\p/gi) * UNICODE_CLASS_COST + foldedRanges * FOLDED_RANGE_COST;
}

/** An upper bound, found without parsing: a repeated group is taken to span all that comes before it. */
function expandedSize(source: string): number {
  let [size, position] = [0, 0];
  for (const { 1: bracket, 2: least, 3: most, index } of source.matchAll(/(\)|\\E)?\{(\d+)(?:,(\d*))?\}/g)) {
    const count = Math.max(1, Math.min(REPEATS_MAX, Number(most || least)));
    size += index - position;
    position = index;
    size = bracket === undefined ? size + count : size * count;
  }
  return size + source.length - position;
}
