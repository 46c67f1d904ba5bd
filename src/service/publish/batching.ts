// Sorts a publication's messages into partitions, and writes them as record batches.
import { createHash } from 'node:crypto';
import { BATCH_HEADER_BYTES } from '../../../wire/batch.js';
import { kafkaPartitionOf, stablePartitionOf } from '../../../wire/key-routing.js';
import { MESSAGE_ID_HEADER } from '../../../wire/message-id.js';
import { sealBatch } from '../../../wire/records.js';
import { lease } from '../../platform/leases.js';
import { addToList } from '../../platform/lists.js';
import { SLICE_BYTES, type Work } from '../slices.js';
import { HEADER_SLOTS, type Publication, type Sequencing, Slot, SLOTS } from './publication.js';

const ID_NAME = Buffer.from(MESSAGE_ID_HEADER);
/** What a message costs beside its bytes, in the units of a slice. */
const MESSAGE_COST_BYTES = 128;
/** Below this, a loop is faster than a call to copy. */
const COPY_BYTES_MIN = 48;

export interface Routing {
  readonly partitionCount: number;
  /** Undefined unless the topic has `key.routing=stable`. */
  readonly seed: number | undefined;
  /** Picks the one partition that all keyless messages go to. */
  readonly turn: number;
}

/** Messages for one partition, by their places in the request. */
export interface Lot {
  readonly index: number;
  readonly members: readonly number[];
}

export interface PackedLot extends Lot {
  readonly batch: Buffer;
}

export interface BatchNumbers {
  readonly producerId: number;
  readonly producerEpoch: number;
  readonly baseSequence: number;
}

/**
 * Kafka's producer ids count up from 0, and these lie above 2^52. The partition count is part of the id, because under
 * another count the same request gives a partition other messages, which must not pass for a repeat.
 */
export function numbersOf({ producerId: name, epoch, sequence }: Sequencing, partitionCount: number): BatchNumbers {
  const digest = createHash('sha256').update(`${partitionCount} ${name}`).digest();
  const producerId = 2 ** 52 + digest.readUIntBE(0, 6) * 16 + (digest[6]! >> 4);
  return { producerId, producerEpoch: epoch, baseSequence: sequence };
}

/** Undefined for a message without a key. */
export function partitionOfKey({ bytes, messages }: Publication, member: number, routing: Routing): number | undefined {
  const start = messages[member * SLOTS + Slot.KeyAt]!;
  const end = start + messages[member * SLOTS + Slot.KeyBytes]!;
  if (end < start) return undefined;
  return routing.seed === undefined
    ? kafkaPartitionOf(bytes, start, end, routing.partitionCount)
    : stablePartitionOf(bytes, start, end, routing as Routing & { seed: number });
}

export function* sort(publication: Publication, members: readonly number[], routing: Routing): Work<Lot[]> {
  const { messages } = publication;
  const lots = new Map<number, number[]>();
  for (let at = 0, cost = 0; at < members.length; at++) {
    const member = members[at]!;
    const named = messages[member * SLOTS + Slot.Partition]!;
    const index =
      named >= 0 ? named : (partitionOfKey(publication, member, routing) ?? routing.turn % routing.partitionCount);
    addToList(lots, index, member);
    cost += MESSAGE_COST_BYTES / 2 + messages[member * SLOTS + Slot.KeyBytes]!;
    if (cost >= SLICE_BYTES) yield void (cost = 0);
  }
  return Array.from(lots, ([index, ofLot]) => ({ index, members: ofLot }));
}

/** A lot becomes several batches if one would exceed `batchBytesMax`. Only a batch of one message can still do so. */
export function* pack(
  publication: Publication,
  lots: readonly Lot[],
  { batchBytesMax, nowMs, numbers }: { batchBytesMax: number; nowMs: number; numbers: BatchNumbers | undefined },
): Work<PackedLot[]> {
  const { timestampsMs } = publication;
  const packed: PackedLot[] = [];
  let cost = 0;
  for (const { index, members } of lots) {
    for (let first = 0; first < members.length;) {
      const baseMs = timestampsMs[members[first]!] ?? nowMs;
      const sizes: number[] = [];
      let batchBytes = BATCH_HEADER_BYTES;
      for (let delta = 0; first + delta < members.length; delta++) {
        const member = members[first + delta]!;
        const sizeBytes = sizeOf(publication, member, delta, (timestampsMs[member] ?? nowMs) - baseMs);
        if (delta > 0 && batchBytes + sizedBytes(sizeBytes) > batchBytesMax) break;
        sizes.push(sizeBytes);
        batchBytes += sizedBytes(sizeBytes);
      }
      const batch = lease(batchBytes);
      let maxTimestampMs = -1;
      for (let delta = 0, at = BATCH_HEADER_BYTES; delta < sizes.length; delta++) {
        const member = members[first + delta]!;
        const timestampMs = timestampsMs[member] ?? nowMs;
        maxTimestampMs = Math.max(maxTimestampMs, timestampMs);
        at = putVarint(batch, at, sizes[delta]!);
        batch[at] = 0;
        at = putFields(
          batch,
          putVarint(batch, putVarint(batch, at + 1, timestampMs - baseMs), delta),
          publication,
          member,
        );
        cost += MESSAGE_COST_BYTES + sizes[delta]! / 4;
        if (cost >= SLICE_BYTES) yield void (cost = 0);
      }
      sealBatch(batch, { count: sizes.length, baseTimestampMs: baseMs, maxTimestampMs }, numbers);
      packed.push({ index, members: members.slice(first, (first += sizes.length)), batch });
    }
  }
  return packed;
}

/** Of a record, without its own length. */
function sizeOf({ messages, headers }: Publication, member: number, offsetDelta: number, timeDeltaMs: number): number {
  const base = member * SLOTS;
  const idBytes = messages[base + Slot.IdBytes]!;
  let sizeBytes = 1 + varintBytes(timeDeltaMs) + varintBytes(offsetDelta) + varintBytes(headerCountOf(messages, base));
  sizeBytes += sizedBytes(messages[base + Slot.KeyBytes]!) + sizedBytes(messages[base + Slot.ValueBytes]!);
  if (idBytes >= 0) sizeBytes += sizedBytes(ID_NAME.length) + sizedBytes(idBytes);
  for (let at = messages[base + Slot.HeadersAt]!; at < messages[base + Slot.HeadersEnd]!; at += 2)
    sizeBytes += sizedBytes(headers[at + 1]!);
  return sizeBytes;
}

/** Like the other two, it returns where it ended. */
function putFields(batch: Buffer, start: number, { bytes, messages, headers }: Publication, member: number): number {
  const base = member * SLOTS;
  let end = putSized(batch, start, bytes, messages[base + Slot.KeyAt]!, messages[base + Slot.KeyBytes]!);
  end = putSized(batch, end, bytes, messages[base + Slot.ValueAt]!, messages[base + Slot.ValueBytes]!);
  end = putVarint(batch, end, headerCountOf(messages, base));
  for (let at = messages[base + Slot.HeadersAt]!; at < messages[base + Slot.HeadersEnd]!; at += 2)
    end = putSized(batch, end, bytes, headers[at]!, headers[at + 1]!);
  if (messages[base + Slot.IdBytes]! < 0) return end;
  end = putSized(batch, end, ID_NAME, 0, ID_NAME.length);
  return putSized(batch, end, bytes, messages[base + Slot.IdAt]!, messages[base + Slot.IdBytes]!);
}

function putSized(batch: Buffer, start: number, source: Buffer, from: number, length: number): number {
  let end = putVarint(batch, start, length);
  if (length < COPY_BYTES_MIN) {
    for (let at = from; at < from + length; at++) batch[end++] = source[at]!;
    return end;
  }
  batch.set(new Uint8Array(source.buffer, source.byteOffset + from, length), end);
  return end + length;
}

function putVarint(batch: Buffer, start: number, value: number): number {
  let end = start;
  let rest = zigzag(value);
  for (; rest >= 0x80; rest = Math.floor(rest / 0x80)) batch[end++] = (rest % 0x80) | 0x80;
  batch[end] = rest;
  return end + 1;
}

function headerCountOf(messages: readonly number[], base: number): number {
  const named = (messages[base + Slot.HeadersEnd]! - messages[base + Slot.HeadersAt]!) / HEADER_SLOTS;
  return messages[base + Slot.IdBytes]! < 0 ? named : named + 1;
}

function sizedBytes(length: number): number {
  return length < 0 ? 1 : varintBytes(length) + length;
}

function varintBytes(value: number): number {
  let count = 1;
  for (let rest = zigzag(value); rest >= 0x80; rest = Math.floor(rest / 0x80)) count++;
  return count;
}

/** By arithmetic, since a difference of times can exceed 32 bits. */
function zigzag(value: number): number {
  return value < 0 ? -2 * value - 1 : 2 * value;
}
