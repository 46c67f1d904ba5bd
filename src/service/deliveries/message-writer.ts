// Turns records into the messages of a JSON reply, with no object or string for any of them.

import { batchHasLogAppendTime, batchHasReferences, batchMaxTimestamp } from '../../../wire/batch.js';
import { idPrefixOf, MESSAGE_ID_HEADER } from '../../../wire/message-id.js';
import { isText } from '../../../wire/record-check.js';
import { RecordScan } from '../../../wire/record-scan.js';
import { decodeReference, REFERENCE_RECORD } from '../../../wire/references.js';
import { addToList } from '../../platform/lists.js';
import type { Describe } from '../payloads/links.js';
import { SLICE_BYTES, type Work } from '../slices.js';
import { JsonSink } from './json-sink.js';
import type { Run } from './supply.js';

export interface Presentation {
  /** Under `text`, a message that has other bytes than UTF-8 is still in base64, and says so. */
  readonly encoding: 'text' | 'base64';
  readonly headerFormat: 'object' | 'list';
}

/** Records of one partition. */
export interface Passage {
  readonly topicName: string;
  readonly index: number;
  readonly runs: readonly Run[];
  /** Records from this offset on are left out, and so are these, which ascend. */
  readonly endOffset?: number;
  readonly withheld?: readonly number[];
  /** With this, each message has a version: this plus its offset. */
  readonly firstVersion?: number | undefined;
  /** Further members of each message, as JSON that starts with a comma. */
  readonly more?: string;
}

const word = (text: string): Buffer => Buffer.from(text);
const [ID, TIMESTAMP, KEY, VALUE] = [word(',"id":'), word(',"timestamp":'), word(',"key":'), word(',"value":')];
const [HEADERS, VERSION, IN_BASE64] = [word(',"headers":'), word(',"version":'), word(',"encoding":"base64"')];
const [NULL, LISTED_KEY, ID_NAME] = [word('null'), word('{"key":'), word(MESSAGE_ID_HEADER)];
const [COMMA, COLON, QUOTE, OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY] = [
  0x2c, 0x3a, 0x22, 0x7b, 0x7d, 0x5b, 0x5d,
];
/** Up to this many, comparing each name with the others costs less than a map. */
const FEW_HEADERS = 8;

/** About what a message takes in JSON beyond its record. */
export function overheadOf(topicName: string): number {
  return 110 + 2 * topicName.length;
}

export function hasReferences(passages: readonly Passage[]): boolean {
  return passages.some(({ runs }) => runs.some(({ batch }) => batchHasReferences(batch, 0)));
}

/** Gives the members of a JSON array. `describe` is from `Links.describer`. */
export function* writeMessages(
  passages: readonly Passage[],
  presentation: Presentation,
  guessBytes: number,
  describe: Describe,
): Work<Buffer[]> {
  const writer = new MessageWriter(new JsonSink(guessBytes), presentation);
  const { scan } = writer;
  let cost = 0;
  for (const passage of passages) {
    const { runs, endOffset = Infinity, withheld = [] } = passage;
    let withheldAt = 0;
    writer.begin(passage);
    for (const { batch, records, count } of runs) {
      const appendTimeMs = batchHasLogAppendTime(batch, 0) ? batchMaxTimestamp(batch, 0) : undefined;
      const mayRefer = batchHasReferences(batch, 0);
      scan.begin(batch, 0, records, 0);
      for (let left = count; left > 0; left--) {
        scan.next();
        if (scan.offset >= endOffset) break;
        if (withheldAt < withheld.length && scan.offset === withheld[withheldAt]) withheldAt++;
        else
          writer.write(
            appendTimeMs ?? scan.createTimeMs,
            mayRefer && scan.attributes === REFERENCE_RECORD ? describe : undefined,
          );
        cost += scan.recordEnd - scan.recordAt + 128;
        if (cost >= SLICE_BYTES) yield void (cost = 0);
      }
    }
  }
  return writer.sink.finish();
}

class MessageWriter {
  readonly scan = new RecordScan();
  private count = 0;
  private opening = NULL;
  private idOpening = NULL;
  private closing = NULL;
  private firstVersion: number | undefined;
  /** Four numbers for each of the record's headers: where its name is, how long, and the same for its value. */
  private readonly headers: number[] = [];
  private headersEnd = 0;
  private isBase64 = false;

  constructor(
    readonly sink: JsonSink,
    private readonly presentation: Presentation,
  ) {}

  begin({ topicName, index, firstVersion, more = '' }: Passage): void {
    this.opening = word(`{"topic":${JSON.stringify(topicName)},"partition":${index},"offset":`);
    this.idOpening = word(JSON.stringify(idPrefixOf(topicName, index)).slice(0, -1));
    this.closing = word(`${more}}`);
    this.firstVersion = firstVersion;
  }

  /** Writes the record that the scan is at. With `describe`, its value is a reference. */
  write(timestampMs: number, describe: Describe | undefined): void {
    const { sink, scan } = this;
    const storedBytes = scan.toValue();
    const valueBytes = describe === undefined ? storedBytes : -1;
    const valueAt = scan.fieldAt;
    if (this.count++ > 0) sink.byte(COMMA);
    sink.raw(this.opening);
    sink.integer(scan.offset);
    sink.raw(ID);
    if (!this.readHeaders()) {
      sink.raw(this.idOpening);
      sink.integer(scan.offset);
      sink.byte(QUOTE);
    }
    sink.raw(TIMESTAMP);
    sink.integer(timestampMs);
    if (this.firstVersion !== undefined) {
      sink.raw(VERSION);
      sink.integer(this.firstVersion + scan.offset);
    }
    if (describe !== undefined) {
      const link = describe(decodeReference(scan.records.subarray(valueAt, valueAt + storedBytes)));
      sink.raw(word(`,"payload":${JSON.stringify(link)}`));
    }
    sink.mark();
    this.isBase64 = this.presentation.encoding === 'base64';
    if (!this.writeBody(valueAt, valueBytes)) {
      sink.undo();
      this.isBase64 = true;
      this.writeBody(valueAt, valueBytes);
    }
    if (this.isBase64) sink.raw(IN_BASE64);
    sink.raw(this.closing);
  }

  /** If one of them is the id, it is written and taken from the rest, and the result is true. */
  private readHeaders(): boolean {
    const { scan, headers } = this;
    const { records } = scan;
    let [end, idAt] = [0, -1];
    for (let left = scan.toHeaders(); left > 0; left--, end += 4) {
      const nameBytes = scan.nextField();
      headers[end] = scan.fieldAt;
      headers[end + 1] = nameBytes;
      const valueBytes = scan.nextField();
      headers[end + 2] = scan.fieldAt;
      headers[end + 3] = valueBytes;
      if (nameBytes === ID_NAME.length && areSame(records, headers[end]!, ID_NAME, 0, nameBytes)) idAt = end;
    }
    this.headersEnd = end;
    if (idAt < 0 || headers[idAt + 3]! < 0) return false;
    const start = headers[idAt + 2]!;
    if (!isText(records, start, start + headers[idAt + 3]!)) return false;
    this.sink.text(records, start, start + headers[idAt + 3]!);
    for (let at = idAt; at < end - 4; at++) headers[at] = headers[at + 4]!;
    this.headersEnd -= 4;
    return true;
  }

  /** Like the others below, it returns false if it met bytes that are not text. */
  private writeBody(valueAt: number, valueBytes: number): boolean {
    const { sink, scan } = this;
    sink.raw(KEY);
    if (!this.writeBytes(scan.keyAt, scan.keyBytes)) return false;
    sink.raw(VALUE);
    if (!this.writeBytes(valueAt, valueBytes)) return false;
    sink.raw(HEADERS);
    if (this.presentation.headerFormat === 'list') return this.writeHeaderList();
    sink.byte(OPEN_OBJECT);
    const isWritten = this.mayRepeatNames() ? this.writeGroupedHeaders() : this.writeDistinctHeaders();
    sink.byte(CLOSE_OBJECT);
    return isWritten;
  }

  private writeHeaderList(): boolean {
    const { sink, headers } = this;
    sink.byte(OPEN_ARRAY);
    for (let at = 0; at < this.headersEnd; at += 4) {
      if (at > 0) sink.byte(COMMA);
      sink.raw(LISTED_KEY);
      this.writeName(at);
      sink.raw(VALUE);
      if (!this.writeBytes(headers[at + 2]!, headers[at + 3]!)) return false;
      sink.byte(CLOSE_OBJECT);
    }
    sink.byte(CLOSE_ARRAY);
    return true;
  }

  private writeDistinctHeaders(): boolean {
    const { sink, headers } = this;
    for (let at = 0; at < this.headersEnd; at += 4) {
      if (at > 0) sink.byte(COMMA);
      this.writeName(at);
      sink.byte(COLON);
      if (!this.writeBytes(headers[at + 2]!, headers[at + 3]!)) return false;
    }
    return true;
  }

  private writeGroupedHeaders(): boolean {
    const { sink, headers, scan } = this;
    const byName = new Map<string, number[]>();
    for (let at = 0; at < this.headersEnd; at += 4) {
      const name = scan.records.toString('latin1', headers[at], headers[at]! + headers[at + 1]!);
      addToList(byName, name, at);
    }
    for (const places of byName.values()) {
      if (places[0] !== 0) sink.byte(COMMA);
      this.writeName(places[0]!);
      sink.byte(COLON);
      for (const at of places) {
        if (places.length > 1) sink.byte(at === places[0] ? OPEN_ARRAY : COMMA);
        if (!this.writeBytes(headers[at + 2]!, headers[at + 3]!)) return false;
      }
      if (places.length > 1) sink.byte(CLOSE_ARRAY);
    }
    return true;
  }

  private mayRepeatNames(): boolean {
    const { headers, headersEnd } = this;
    const { records } = this.scan;
    if (headersEnd > 4 * FEW_HEADERS) return true;
    for (let at = 4; at < headersEnd; at += 4) {
      for (let other = 0; other < at; other += 4)
        if (
          headers[at + 1] === headers[other + 1] &&
          areSame(records, headers[at]!, records, headers[other]!, headers[at + 1]!)
        )
          return true;
    }
    return false;
  }

  /** No batch is stored unless its headers' names are UTF-8. */
  private writeName(at: number): void {
    this.sink.text(this.scan.records, this.headers[at]!, this.headers[at]! + this.headers[at + 1]!);
  }

  private writeBytes(start: number, length: number): boolean {
    if (length < 0) this.sink.raw(NULL);
    else if (this.isBase64) this.sink.base64(this.scan.records, start, start + length);
    else return this.sink.text(this.scan.records, start, start + length);
    return true;
  }
}

function areSame(a: Buffer, aStart: number, b: Buffer, bStart: number, length: number): boolean {
  for (let at = 0; at < length; at++) if (a[aStart + at] !== b[bStart + at]) return false;
  return true;
}
