import { isUtf8 } from 'node:buffer';
import { viewOf } from '../../../wire/integers.js';
import { hasJsonSpecial } from '../../platform/json-words.js';
import { lease } from '../../platform/leases.js';

/** Just under a size of the buffer pool, also with a frame's header. */
const CHUNK_BYTES = 500 * 1024;
/** Text is escaped this much at a time, so that the room for its worst case stays small. */
const STRETCH_BYTES = 1024;
const ESCAPED_BYTES_MAX = 6;
/** A multiple of 3, so that only the end is padded. */
const BASE64_STRETCH_BYTES = 48 * 1024;

const ESCAPES = Array.from({ length: 0x5d }, (_, byte) =>
  Buffer.from(JSON.stringify(String.fromCharCode(byte)).slice(1, -1)),
);

/** Writes JSON as bytes, straight from the bytes of records. */
export class JsonSink {
  private readonly full: Buffer[] = [];
  private chunk: Buffer = Buffer.alloc(0);
  private view = viewOf(this.chunk);
  /** The bytes that `text` was last given. */
  private source = this.chunk;
  private sourceView = this.view;
  private at = 0;
  private marked = { fullCount: 0, chunk: this.chunk, at: 0 };

  /** The guess saves allocations if it is right. */
  constructor(private guessBytes: number) {}

  /** The chunks are leases. */
  finish(): Buffer[] {
    return [...this.full, this.chunk.subarray(0, this.at)];
  }

  mark(): void {
    const { marked } = this;
    marked.fullCount = this.full.length;
    marked.chunk = this.chunk;
    marked.at = this.at;
  }

  /** Drops all since the mark. */
  undo(): void {
    ({ fullCount: this.full.length, chunk: this.chunk, at: this.at } = this.marked);
    this.view = viewOf(this.chunk);
  }

  /** For a few bytes that are JSON already. */
  raw(bytes: Buffer): void {
    this.reserve(bytes.length);
    const { chunk } = this;
    let { at } = this;
    for (let index = 0; index < bytes.length; index++) chunk[at++] = bytes[index]!;
    this.at = at;
  }

  byte(byte: number): void {
    this.reserve(1);
    this.chunk[this.at++] = byte;
  }

  integer(value: number): void {
    if (value < 0) this.byte(0x2d);
    const size = Math.abs(value);
    // In two parts, each of which is a small integer to the engine.
    const high = Math.floor(size / 1e8);
    if (high > 0) this.digits(high, 1);
    this.digits(size - high * 1e8, high > 0 ? 8 : 1);
  }

  /** Returns false, having written something that must be undone, if the bytes are not UTF-8. */
  text(bytes: Buffer, start: number, end: number): boolean {
    if (bytes !== this.source) this.sourceView = viewOf((this.source = bytes));
    const { sourceView } = this;
    let bits = 0;
    this.byte(0x22);
    for (let from = start; from < end;) {
      const to = Math.min(from + STRETCH_BYTES, end);
      this.reserve((to - from) * ESCAPED_BYTES_MAX);
      const { chunk, view } = this;
      let { at } = this;
      while (from < to) {
        for (
          let word;
          from + 4 <= to && !hasJsonSpecial((word = sourceView.getInt32(from, true)));
          from += 4, at += 4
        ) {
          view.setInt32(at, word, true);
          bits |= word;
        }
        for (const wordEnd = Math.min(from + 4, to); from < wordEnd; from++) {
          const byte = bytes[from]!;
          bits |= byte;
          if (byte >= 0x20 && byte !== 0x22 && byte !== 0x5c) chunk[at++] = byte;
          else {
            const escape = ESCAPES[byte]!;
            for (let index = 0; index < escape.length; index++) chunk[at++] = escape[index]!;
          }
        }
      }
      this.at = at;
    }
    this.byte(0x22);
    return (bits & 0x80808080) === 0 || isUtf8(bytes.subarray(start, end));
  }

  base64(bytes: Buffer, start: number, end: number): void {
    this.byte(0x22);
    for (let from = start; from < end; from += BASE64_STRETCH_BYTES) {
      const text = bytes.toString('base64', from, Math.min(from + BASE64_STRETCH_BYTES, end));
      this.reserve(text.length);
      this.at += this.chunk.write(text, this.at, 'latin1');
    }
    this.byte(0x22);
  }

  private digits(value: number, countMin: number): void {
    let count = countMin;
    for (let limit = countMin === 1 ? 10 : 1e8; value >= limit; limit *= 10) count++;
    this.reserve(count);
    const { chunk, at } = this;
    for (let index = count - 1, rest = value | 0; index >= 0; index--, rest = (rest / 10) | 0)
      chunk[at + index] = 0x30 + (rest % 10);
    this.at += count;
  }

  private reserve(sizeBytes: number): void {
    if (this.at + sizeBytes > this.chunk.length) this.grow(sizeBytes);
  }

  private grow(sizeBytes: number): void {
    if (this.at > 0) this.full.push(this.chunk.subarray(0, this.at));
    const wantedBytes = Math.max(this.guessBytes, 0) + STRETCH_BYTES * ESCAPED_BYTES_MAX;
    // Once the guess has proved too low, there is no telling how much more will come.
    const isGuided = this.full.length === 0 || this.guessBytes > 0;
    this.chunk = lease(Math.max(sizeBytes, isGuided ? Math.min(wantedBytes, CHUNK_BYTES) : CHUNK_BYTES));
    this.view = viewOf(this.chunk);
    this.guessBytes -= this.chunk.length;
    this.at = 0;
  }
}
