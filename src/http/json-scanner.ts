// Reads JSON where it lies. A string is unescaped in place and named by its position, so it never reaches the heap.
import { viewOf } from '../../wire/integers.js';
import { hasJsonSpecial } from '../platform/json-words.js';

export class JsonFault extends Error {}

const [QUOTE, BACKSLASH, COMMA, COLON] = [0x22, 0x5c, 0x2c, 0x3a];
export const [OPEN_OBJECT, OPEN_ARRAY] = [0x7b, 0x5b];
const NULL = Buffer.from('null');
/** By the letter after a backslash. */
const ESCAPES = new Uint8Array(256);
for (const letter of '"\\/bfnrt') ESCAPES[letter.charCodeAt(0)] = (JSON.parse(`"\\${letter}"`) as string).charCodeAt(0);

/** The bytes must be valid UTF-8. Every method throws JsonFault. */
export class JsonScanner {
  at = 0;
  /** Of the string that was read last. */
  start = 0;
  length = 0;

  private readonly view: DataView;

  constructor(readonly bytes: Buffer) {
    this.view = viewOf(bytes);
  }

  /** The next byte that is not white space, or -1 at the end. */
  peek(): number {
    const { bytes } = this;
    for (; this.at < bytes.length; this.at++) {
      const byte = bytes[this.at]!;
      if (byte !== 0x20 && byte !== 0x0a && byte !== 0x0d && byte !== 0x09) return byte;
    }
    return -1;
  }

  /** Steps into an object or an array, and says whether it has any member. */
  enter(opener: number): boolean {
    if (this.peek() !== opener) throw new JsonFault(`expected ${opener === OPEN_ARRAY ? 'an array' : 'an object'}`);
    this.at++;
    // In ASCII each closing bracket is two after its opener.
    return !this.skip(opener + 2);
  }

  /** After a member, says whether another follows. */
  continues(opener: number): boolean {
    if (this.skip(COMMA)) return true;
    if (this.skip(opener + 2)) return false;
    throw this.syntaxFault();
  }

  name(): void {
    if (this.peek() !== QUOTE) throw this.syntaxFault();
    this.string();
    if (!this.skip(COLON)) throw this.syntaxFault();
  }

  /** Whether the string that was read last is this one. */
  is(word: Buffer): boolean {
    return this.length === word.length && this.holds(word, this.start);
  }

  text(): string {
    return this.bytes.toString('utf8', this.start, this.start + this.length);
  }

  skipNull(): boolean {
    if (this.peek() !== NULL[0] || !this.holds(NULL, this.at)) return false;
    this.at += NULL.length;
    return true;
  }

  get isAtString(): boolean {
    return this.peek() === QUOTE;
  }

  /** Null has the length -1. */
  nullableString(): void {
    if (this.isAtString) this.string();
    else if (this.skipNull()) this.length = -1;
    else throw new JsonFault('expected a string or null');
  }

  wholeNumber(max: number): number {
    const { bytes } = this;
    const first = this.peek();
    const start = this.at;
    let value = 0;
    for (; bytes[this.at]! >= 0x30 && bytes[this.at]! <= 0x39; this.at++) value = value * 10 + (bytes[this.at]! - 0x30);
    const next = bytes[this.at];
    const isWhole = this.at > start && next !== 0x2e && next !== 0x45 && next !== 0x65;
    if (isWhole && value <= max && (first !== 0x30 || this.at === start + 1)) return value;
    throw new JsonFault(`expected a whole number from 0 to ${max}`);
  }

  end(): void {
    if (this.peek() !== -1) throw this.syntaxFault();
  }

  private string(): void {
    const { bytes, view } = this;
    const end = bytes.length;
    const start = (this.start = this.at + 1);
    let at = start;
    let byte = 0;
    while (at + 4 <= end && !hasJsonSpecial(view.getInt32(at, true))) at += 4;
    while (at < end && (byte = bytes[at]!) !== QUOTE && byte !== BACKSLASH && byte >= 0x20) at++;
    // What an escape stands for is never longer than it, so writing cannot overtake reading.
    let written = at;
    for (; at < end && (byte = bytes[at]!) !== QUOTE && byte >= 0x20; at++) {
      if (byte !== BACKSLASH) bytes[written++] = byte;
      else if (ESCAPES[bytes[at + 1] ?? 0] !== 0) bytes[written++] = ESCAPES[bytes[++at]!]!;
      else {
        const codePoint = this.codePointAt(at);
        at += codePoint > 0xffff ? 11 : 5;
        written = putUtf8(bytes, written, codePoint);
      }
    }
    this.at = at;
    if (at === end || byte !== QUOTE) throw this.syntaxFault();
    this.at++;
    this.length = written - start;
  }

  private codePointAt(at: number): number {
    const unit = this.unitAt(at);
    if (unit < 0) throw new JsonFault(`the escape at byte ${at} is not JSON`);
    if (unit < 0xd800 || unit > 0xdfff) return unit;
    const low = unit < 0xdc00 ? this.unitAt(at + 6) : -1;
    if (low >= 0xdc00 && low <= 0xdfff) return 0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00);
    throw new JsonFault('the text has half of a surrogate pair, which UTF-8 cannot hold; send bytes as base64');
  }

  /** Of a \uXXXX, or -1. */
  private unitAt(at: number): number {
    const { bytes } = this;
    if (bytes[at] !== BACKSLASH || bytes[at + 1] !== 0x75) return -1;
    let unit = 0;
    for (let digitAt = at + 2; digitAt < at + 6; digitAt++) {
      const byte = bytes[digitAt] ?? 0;
      const lower = byte | 0x20;
      if (byte >= 0x30 && byte <= 0x39) unit = unit * 16 + byte - 0x30;
      else if (lower >= 0x61 && lower <= 0x66) unit = unit * 16 + lower - 0x57;
      else return -1;
    }
    return unit;
  }

  private holds(word: Buffer, start: number): boolean {
    for (let index = 0; index < word.length; index++) if (this.bytes[start + index] !== word[index]) return false;
    return true;
  }

  private skip(byte: number): boolean {
    if (this.peek() !== byte) return false;
    this.at++;
    return true;
  }

  private syntaxFault(): JsonFault {
    return new JsonFault(`not JSON at byte ${this.at}`);
  }
}

function putUtf8(bytes: Buffer, start: number, codePoint: number): number {
  const trailCount = codePoint < 0x80 ? 0 : codePoint < 0x800 ? 1 : codePoint < 0x10000 ? 2 : 3;
  let at = start;
  bytes[at++] = trailCount === 0 ? codePoint : (0xff80 >> trailCount) | (codePoint >> (6 * trailCount));
  for (let shift = 6 * (trailCount - 1); shift >= 0; shift -= 6) bytes[at++] = 0x80 | ((codePoint >> shift) & 0x3f);
  return at;
}

const SEXTETS = new Int8Array(256).fill(-1);
for (const [value, letter] of Buffer.from('ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/').entries())
  SEXTETS[letter] = value;
SEXTETS[0x2d] = 62;
SEXTETS[0x5f] = 63;

/**
 * Decodes in place, from either alphabet and with or without padding. Returns the new length, or -1 if it is not
 * base64. Node's own decoder would skip what it does not know.
 */
export function decodeBase64(bytes: Buffer, start: number, length: number): number {
  let end = start + length;
  if (length % 4 === 0) for (let left = 2; left > 0 && end > start && bytes[end - 1] === 0x3d; left--) end--;
  if ((end - start) % 4 === 1) return -1;
  let written = start;
  let at = start;
  for (; at + 4 <= end; at += 4) {
    const high = (SEXTETS[bytes[at]!]! << 18) | (SEXTETS[bytes[at + 1]!]! << 12);
    const bits = high | (SEXTETS[bytes[at + 2]!]! << 6) | SEXTETS[bytes[at + 3]!]!;
    if (bits < 0) return -1;
    bytes[written++] = bits >> 16;
    bytes[written++] = bits >> 8;
    bytes[written++] = bits;
  }
  let bits = 0;
  for (let index = at; index < end; index++) bits |= SEXTETS[bytes[index]!]! << (18 - 6 * (index - at));
  if (bits < 0) return -1;
  if (end - at >= 2) bytes[written++] = bits >> 16;
  if (end - at === 3) bytes[written++] = bits >> 8;
  return written - start;
}
