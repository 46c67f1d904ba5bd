// What consumers put inside JoinGroup and SyncGroup when the protocol type is `consumer`. Each version only adds
// fields at the end, so a version that is newer than ours is read as far as we know it.
import { MalformedMessageError, Reader } from './reader.js';
import { Writer } from './writer.js';

export const CONSUMER_PROTOCOL_TYPE = 'consumer';

export interface NamedPartitions {
  readonly topic: string;
  readonly partitions: readonly number[];
}

export interface EmbeddedSubscription {
  readonly topics: readonly string[];
  readonly ownedPartitions: readonly NamedPartitions[];
  readonly rackId: string | null;
}

const COMPACT = false;
const OWNED_PARTITIONS_FROM = 1;
const RACK_FROM = 3;

/** Undefined if the bytes are something else, which clients are free to send. */
export function readSubscription(bytes: Buffer): EmbeddedSubscription | undefined {
  return tolerantly(bytes, (reader) => {
    const version = reader.int16();
    const topics = readArray(reader, () => reader.string(COMPACT));
    reader.nullableBytes(COMPACT);
    // Some assignors for kafkajs put their own version here, and always write the first layout.
    if (version < OWNED_PARTITIONS_FROM || reader.remaining === 0) return { topics, ownedPartitions: [], rackId: null };
    const ownedPartitions = readPartitions(reader);
    if (version < RACK_FROM) return { topics, ownedPartitions, rackId: null };
    reader.int32();
    return { topics, ownedPartitions, rackId: reader.nullableString(COMPACT) };
  });
}

/** No bytes at all are an empty assignment. */
export function readAssignment(bytes: Buffer): { partitions: NamedPartitions[]; hasUserData: boolean } | undefined {
  if (bytes.length === 0) return { partitions: [], hasUserData: false };
  return tolerantly(bytes, (reader) => {
    reader.int16();
    return { partitions: readPartitions(reader), hasUserData: (reader.nullableBytes(COMPACT)?.length ?? 0) > 0 };
  });
}

/** In version 0, which every client reads and no later version adds to. */
export function writeAssignment(assigned: readonly NamedPartitions[]): Buffer {
  const writer = new Writer();
  writer.int16(0);
  writer.arrayLength(assigned.length, COMPACT);
  for (const { topic, partitions } of assigned) {
    writer.string(topic, COMPACT);
    writer.arrayLength(partitions.length, COMPACT);
    for (const index of partitions) writer.int32(index);
  }
  writer.int32(-1); // No user data.
  return writer.finish();
}

function tolerantly<Value>(bytes: Buffer, read: (reader: Reader) => Value): Value | undefined {
  try {
    return read(new Reader(bytes));
  } catch (error) {
    if (error instanceof MalformedMessageError) return undefined;
    throw error;
  }
}

function readPartitions(reader: Reader): NamedPartitions[] {
  return readArray(reader, () => ({
    topic: reader.string(COMPACT),
    partitions: readArray(reader, () => reader.int32()),
  }));
}

function readArray<Item>(reader: Reader, readItem: () => Item): Item[] {
  return Array.from({ length: Math.max(0, reader.arrayLength(COMPACT)) }, readItem);
}
