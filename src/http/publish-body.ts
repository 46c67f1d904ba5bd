// The body of messages:publish. `publishBody` describes it, and the reader takes it without building it.
import { isUtf8 } from 'node:buffer';
import { z } from 'zod';
import { ErrorCode } from '../../wire/errors.js';
import { MESSAGE_ID_HEADER } from '../../wire/message-id.js';
import { Refusal } from '../control/refusal.js';
import { invalidRequest } from '../service/config-requests.js';
import { HEADER_SLOTS, type Publication, Slot, SLOTS } from '../service/publish/publication.js';
import { SLICE_BYTES, type Work } from '../service/slices.js';
import { shown } from '../tenancy/names.js';
import { decodeBase64, JsonFault, JsonScanner, OPEN_ARRAY, OPEN_OBJECT } from './json-scanner.js';

export const PUBLISH_BYTES_MAX = 16 * 1024 * 1024;
export const MESSAGES_MAX = 100_000;
const HEADERS_PER_MESSAGE_MAX = 10_000;
const HEADERS_MAX = 1_000_000;
const UPLOADS_MAX = 100;
const ID_BYTES_MAX = 1024;
const EPOCH_MAX = 2 ** 15 - 1;
const INT32_MAX = 2 ** 31 - 1;
/** Keeps the difference of two times exact as a varint. */
const TIMESTAMP_MS_MAX = 2 ** 51;

export const encoding = z.enum(['text', 'base64']).describe('Of keys, values and the values of headers.');
const bytes = z.string().nullable();
export const headers = z.union([
  z.record(z.string(), z.union([bytes, z.array(bytes)])).describe('A name that is repeated has a list of values.'),
  z.array(z.strictObject({ key: z.string(), value: bytes })),
]);
const id = z.string().min(1).max(ID_BYTES_MAX);

const message = z.strictObject({
  key: bytes.optional(),
  value: bytes.optional().describe('Needed unless there is an uploadId.'),
  uploadId: id.nullish().describe('In place of a value: a session of this topic, whose upload has finished.'),
  headers: headers.nullish(),
  id: id.nullish().describe(`Travels as the header ${MESSAGE_ID_HEADER}.`),
  partition: z.int().min(0).max(INT32_MAX).nullish(),
  timestamp: z.int().min(0).max(TIMESTAMP_MS_MAX).nullish().describe('In milliseconds since 1970.'),
  encoding: encoding.nullish(),
});

export const publishBody = z.strictObject({
  messages: z.array(message).max(MESSAGES_MAX),
  encoding: encoding.nullish(),
  producerId: z
    .union([id, z.int().min(0)])
    .nullish()
    .describe('Any name that only this producer uses.'),
  epoch: z.int().min(0).max(EPOCH_MAX).nullish().describe('Raise it to start the sequences again. By default 0.'),
  sequence: z.int().min(0).max(INT32_MAX).nullish().describe('Higher for each new request, and the same for a retry.'),
});

/** The fields that an object may have. */
class Fields<Name extends string> {
  private readonly words: readonly Buffer[];

  constructor(private readonly names: readonly Name[]) {
    this.words = names.map((name) => Buffer.from(name));
  }

  /** Reads a field's name. `seen` has a bit for each that the object has had. */
  read(scanner: JsonScanner, object: { seen: number }): Name {
    const { words, names } = this;
    scanner.name();
    let at = 0;
    while (at < words.length && !scanner.is(words[at]!)) at++;
    if (at === words.length)
      throw new JsonFault(`unknown field ${shown(scanner.text())}; allowed: ${names.join(', ')}`);
    if (object.seen & (1 << at)) throw new JsonFault(`${names[at]} is given twice`);
    object.seen |= 1 << at;
    return names[at]!;
  }
}

const BODY_FIELDS = new Fields(publishBody.keyof().options);
const MESSAGE_FIELDS = new Fields(message.keyof().options);
const HEADER_FIELDS = new Fields(['key', 'value']);
const [TEXT, BASE64] = encoding.options.map((name) => Buffer.from(name)) as [Buffer, Buffer];

class TooMany extends JsonFault {}

/** Overwrites `body`, which the result then refers to. */
export function* readPublication(body: Buffer): Work<Publication | Refusal> {
  if (!isUtf8(body)) return invalidRequest('The body is not JSON in UTF-8. Send other bytes as base64.');
  const reader = new PublicationReader(body);
  try {
    return yield* reader.read();
  } catch (error) {
    if (!(error instanceof JsonFault)) throw error;
    const errorCode = error instanceof TooMany ? ErrorCode.RecordListTooLarge : ErrorCode.InvalidRequest;
    return new Refusal(errorCode, `${reader.path}: ${error.message}`);
  }
}

class PublicationReader {
  /** The fields of the present message. */
  seen = 0;
  private readonly scanner: JsonScanner;
  private readonly messages: number[] = [];
  private readonly headers: number[] = [];
  private readonly timestampsMs: (number | undefined)[] = [];
  /** By message, for those that name an encoding. */
  private readonly areBase64: (boolean | undefined)[] = [];
  private readonly uploadIds = new Map<number, string>();
  private nameBytes = 0;
  /** Where reading has got to, for a fault's message. */
  private member = -1;
  private field = '';

  constructor(body: Buffer) {
    this.scanner = new JsonScanner(body);
    // Windows tools begin a file of UTF-8 with a byte order mark.
    if (body[0] === 0xef && body[1] === 0xbb && body[2] === 0xbf) this.scanner.at = 3;
  }

  get path(): string {
    return ['body', ...(this.member < 0 ? [] : ['messages', this.member]), this.field]
      .filter((step) => step !== '')
      .join('.');
  }

  *read(): Work<Publication> {
    const { scanner, messages, headers, timestampsMs } = this;
    const body = { seen: 0 };
    let [hasMessages, isBase64] = [false, false];
    let producerId: string | undefined, epoch: number | undefined, sequence: number | undefined;
    for (let more = scanner.enter(OPEN_OBJECT); more; more = scanner.continues(OPEN_OBJECT)) {
      this.field = '';
      const field = (this.field = BODY_FIELDS.read(scanner, body));
      if (field === 'messages') hasMessages = yield* this.readMessages();
      else if (scanner.skipNull()) continue;
      else if (field === 'encoding') isBase64 = this.readIsBase64();
      else if (field === 'epoch') epoch = scanner.wholeNumber(EPOCH_MAX);
      else if (field === 'sequence') sequence = scanner.wholeNumber(INT32_MAX);
      else if (!scanner.isAtString) producerId = String(scanner.wholeNumber(Number.MAX_SAFE_INTEGER));
      else {
        this.readId();
        producerId = scanner.text();
      }
    }
    this.field = '';
    scanner.end();
    if (!hasMessages) throw new JsonFault('messages is missing');
    if ((producerId === undefined) !== (sequence === undefined) || (epoch !== undefined && producerId === undefined))
      throw new JsonFault('producerId and sequence go together, and epoch needs both');
    if (isBase64 || this.areBase64.length > 0) yield* this.decode(isBase64);
    const sequencing = producerId === undefined ? undefined : { producerId, epoch: epoch ?? 0, sequence: sequence! };
    return {
      bytes: scanner.bytes,
      count: messages.length / SLOTS,
      messages,
      headers,
      timestampsMs,
      sequencing,
      uploadIds: this.uploadIds,
    };
  }

  private *readMessages(): Work<true> {
    const { scanner } = this;
    let sliceStart = scanner.at;
    for (let more = scanner.enter(OPEN_ARRAY); more; more = scanner.continues(OPEN_ARRAY)) {
      if (++this.member === MESSAGES_MAX) throw new TooMany(`a request can have at most ${MESSAGES_MAX} messages`);
      this.readMessage();
      if (scanner.at - sliceStart >= SLICE_BYTES) yield void (sliceStart = scanner.at);
    }
    this.member = -1;
    return true;
  }

  private readMessage(): void {
    const { scanner, messages, headers, member } = this;
    const base = messages.length;
    // A value that is left out would delete its key from a compacted topic, so null has to be asked for.
    const missing = -2;
    messages.push(0, -1, 0, missing, 0, -1, headers.length, 0, -1);
    this.seen = 0;
    this.field = '';
    for (let more = scanner.enter(OPEN_OBJECT); more; more = scanner.continues(OPEN_OBJECT)) {
      this.field = '';
      const field = (this.field = MESSAGE_FIELDS.read(scanner, this));
      if (field === 'key' || field === 'value') {
        scanner.nullableString();
        this.note(base + (field === 'key' ? Slot.KeyAt : Slot.ValueAt));
      } else if (scanner.skipNull()) continue;
      else if (field === 'id') {
        this.readId();
        this.note(base + Slot.IdAt);
      } else if (field === 'uploadId') {
        this.readId();
        this.uploadIds.set(member, scanner.text());
      } else if (field === 'headers') this.readHeaders();
      else if (field === 'partition') messages[base + Slot.Partition] = scanner.wholeNumber(INT32_MAX);
      else if (field === 'timestamp') this.timestampsMs[member] = scanner.wholeNumber(TIMESTAMP_MS_MAX);
      else this.areBase64[member] = this.readIsBase64();
    }
    this.field = '';
    messages[base + Slot.HeadersEnd] = headers.length;
    if (this.uploadIds.size > 0 && this.uploadIds.has(member)) {
      if (messages[base + Slot.ValueBytes]! >= 0) throw new JsonFault('give a value or an uploadId, and not both');
      if (this.uploadIds.size > UPLOADS_MAX) throw new TooMany(`a request can name at most ${UPLOADS_MAX} uploads`);
      messages[base + Slot.ValueBytes] = 0;
    }
    if (messages[base + Slot.ValueBytes] === missing) throw new JsonFault('value is missing; give null for none');
  }

  private readHeaders(): void {
    const { scanner } = this;
    if (scanner.peek() === OPEN_ARRAY) {
      for (let more = scanner.enter(OPEN_ARRAY); more; more = scanner.continues(OPEN_ARRAY)) this.readListedHeader();
      return;
    }
    for (let more = scanner.enter(OPEN_OBJECT); more; more = scanner.continues(OPEN_OBJECT)) {
      scanner.name();
      const { start, length } = scanner;
      const isRepeated = scanner.peek() === OPEN_ARRAY;
      for (
        let left = !isRepeated || scanner.enter(OPEN_ARRAY);
        left;
        left = isRepeated && scanner.continues(OPEN_ARRAY)
      ) {
        scanner.nullableString();
        this.addHeader(start, length, scanner.start, scanner.length);
      }
    }
  }

  private readListedHeader(): void {
    const { scanner } = this;
    const header = { seen: 0 };
    let [nameAt, nameBytes, valueAt, valueBytes] = [0, -1, 0, -2];
    for (let more = scanner.enter(OPEN_OBJECT); more; more = scanner.continues(OPEN_OBJECT)) {
      const field = HEADER_FIELDS.read(scanner, header);
      scanner.nullableString();
      if (field === 'key') [nameAt, nameBytes] = [scanner.start, scanner.length];
      else [valueAt, valueBytes] = [scanner.start, scanner.length];
    }
    if (nameBytes < 0 || valueBytes < -1) throw new JsonFault('each needs a key, and a value or null');
    this.addHeader(nameAt, nameBytes, valueAt, valueBytes);
  }

  private addHeader(nameAt: number, nameBytes: number, valueAt: number, valueBytes: number): void {
    const { headers, messages } = this;
    const end = headers.push(nameAt, nameBytes, valueAt, valueBytes);
    // One name can stand for many values, so the records could otherwise be far larger than the body.
    if ((this.nameBytes += nameBytes) > PUBLISH_BYTES_MAX || end > HEADERS_MAX * HEADER_SLOTS)
      throw new TooMany(`a request can have at most ${HEADERS_MAX} headers, with ${PUBLISH_BYTES_MAX} bytes of names`);
    if (end - messages[this.member * SLOTS + Slot.HeadersAt]! > HEADERS_PER_MESSAGE_MAX * HEADER_SLOTS)
      throw new TooMany(`a message can have at most ${HEADERS_PER_MESSAGE_MAX} headers`);
  }

  private readId(): void {
    const { scanner } = this;
    scanner.nullableString();
    if (scanner.length < 1 || scanner.length > ID_BYTES_MAX) throw new JsonFault(`expected 1 to ${ID_BYTES_MAX} bytes`);
  }

  private readIsBase64(): boolean {
    const { scanner } = this;
    scanner.nullableString();
    if (!scanner.is(TEXT) && !scanner.is(BASE64)) throw new JsonFault('expected "text" or "base64"');
    return scanner.is(BASE64);
  }

  private note(slot: number): void {
    this.messages[slot] = this.scanner.start;
    this.messages[slot + 1] = this.scanner.length;
  }

  /** Afterwards, since the encoding may be named last. */
  private *decode(isDefault: boolean): Work<void> {
    const { messages, headers } = this;
    for (let member = 0, cost = 0; member * SLOTS < messages.length; member++) {
      if (!(this.areBase64[member] ?? isDefault)) continue;
      const base = member * SLOTS;
      this.member = member;
      cost += this.decodeAt(messages, base + Slot.KeyAt, 'key') + this.decodeAt(messages, base + Slot.ValueAt, 'value');
      for (let at = messages[base + Slot.HeadersAt]!; at < messages[base + Slot.HeadersEnd]!; at += HEADER_SLOTS)
        cost += this.decodeAt(headers, at + 2, 'headers');
      if (cost >= SLICE_BYTES) yield void (cost = 0);
    }
  }

  /** Returns how many bytes it went through. */
  private decodeAt(places: number[], at: number, field: string): number {
    const length = places[at + 1]!;
    if (length <= 0) return 0;
    this.field = field;
    if ((places[at + 1] = decodeBase64(this.scanner.bytes, places[at]!, length)) < 0) throw new JsonFault('not base64');
    return length;
  }
}
