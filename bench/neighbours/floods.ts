// What each flood says on one connection. All ignore throttle times.
import { produceRequest } from '../../compat-tests/support/requests.js';
import { batchOf, bulkOf, first, range } from '../../compat-tests/support/values.js';
import { decodeResponseFrame, encodeRequestFrame } from '../../scripts/cluster/wire-client.js';
import { batchSizeBytes, Compression } from '../../wire/batch.js';
import { ErrorCode } from '../../wire/errors.js';
import { Fetch } from '../../wire/generated/fetch.js';
import { InitProducerId } from '../../wire/generated/init-producer-id.js';
import { Metadata } from '../../wire/generated/metadata.js';
import { Produce } from '../../wire/generated/produce.js';
import { encodeBatch } from '../../wire/records.js';
import { BACKLOG } from './site.js';

const MB = 1e6;
const PRODUCE_VERSION = 8;
const FETCH_VERSION = 11;
const IDS_PER_BURST = 50;

export interface Target {
  readonly topic: string;
  readonly partition: number;
}

export interface Conversation {
  /** Requests to send at a stroke. It is asked again when all are answered. Undefined hangs up and dials anew. */
  next(): { readonly frames: Buffer; readonly count: number } | undefined;
  /** How much the reply achieved, in the flood's unit. */
  hear(frame: Buffer): number;
}

export interface Flood {
  readonly title: string;
  readonly unit: string;
  readonly connectionsPerPartition: number;
  converse(target: Target): Conversation;
}

export const FLOODS = {
  tiny: {
    title: 'tiny requests',
    unit: 'requests/s',
    connectionsPerPartition: 10,
    converse: (target) => repeating(target, [batchOf(['tiny'])], 200, 1),
  },
  backlog: { title: 'backlog reads', unit: 'MB/s', connectionsPerPartition: 4, converse: readingBacklog },
  connections: { title: 'connection storm', unit: 'logins/s', connectionsPerPartition: 20, converse: visiting },
  compressible: {
    title: 'compressible batches',
    unit: 'inflated MB/s',
    connectionsPerPartition: 4,
    // The first is inflated on Quorate's event loop, and the second on its other thread.
    converse: (target) => repeating(target, (compressible ??= [zeros(1), zeros(15)]), 2, 8),
  },
  ids: { title: 'new producer ids', unit: 'producers/s', connectionsPerPartition: 4, converse: takingIds },
  large: {
    title: 'large produces',
    unit: 'MB/s',
    connectionsPerPartition: 4,
    converse: (target) => repeating(target, [bulkOf(MB)], 5, 1),
  },
} satisfies Record<string, Flood>;

export type FloodName = keyof typeof FLOODS;
export const FLOOD_NAMES = Object.keys(FLOODS) as FloodName[];

let compressible: Buffer[] | undefined;

function zeros(megabytes: number): Buffer {
  const records = range(megabytes).map(() => ({ key: null, value: Buffer.alloc(MB), timestampMs: Date.now() }));
  return encodeBatch(records, { compression: Compression.Gzip });
}

function produceFrame(target: Target, batch: Buffer): Buffer {
  return encodeRequestFrame(Produce, PRODUCE_VERSION, produceRequest(target, batch), 0);
}

function isStored(frame: Buffer): boolean {
  const { responses } = decodeResponseFrame(Produce, PRODUCE_VERSION, frame);
  return first(first(responses).partitionResponses).errorCode === ErrorCode.None;
}

function repeating(target: Target, batches: readonly Buffer[], times: number, amountEach: number): Conversation {
  const requests = range(times).flatMap(() => batches.map((batch) => produceFrame(target, batch)));
  const burst = { frames: Buffer.concat(requests), count: requests.length };
  return { next: () => burst, hear: (frame) => (isStored(frame) ? amountEach : 0) };
}

/** Round and round, each connection from a place of its own. */
function readingBacklog({ topic, partition }: Target): Conversation {
  let batchIndex = Math.floor(Math.random() * BACKLOG.batchesPerPartition);
  return {
    next() {
      const partitions = [{ partition, fetchOffset: batchIndex * BACKLOG.recordsPerBatch, partitionMaxBytes: 8 * MB }];
      const request = { replicaId: -1, minBytes: 1, maxBytes: 50 * MB, topics: [{ topic, partitions }] };
      return { frames: encodeRequestFrame(Fetch, FETCH_VERSION, request, 0), count: 1 };
    },
    hear(frame) {
      const records = decodeResponseFrame(Fetch, FETCH_VERSION, frame).responses[0]?.partitions[0]?.records;
      if (!records?.length) return 0;
      batchIndex = (batchIndex + Math.floor(records.length / batchSizeBytes(records, 0))) % BACKLOG.batchesPerPartition;
      return records.length / MB;
    },
  };
}

function visiting({ topic }: Target): Conversation {
  const bursts = [{ frames: encodeRequestFrame(Metadata, 9, { topics: [{ name: topic }] }, 0), count: 1 }];
  return { next: () => bursts.pop(), hear: () => 1 };
}

/** Each id writes one record, so that every replica has to remember it. */
function takingIds(target: Target): Conversation {
  const init = encodeRequestFrame(InitProducerId, 4, { transactionalId: null }, 0);
  const inits = { frames: Buffer.concat(range(IDS_PER_BURST).map(() => init)), count: IDS_PER_BURST };
  const records = [{ key: null, value: null, timestampMs: Date.now() }];
  const writes: Buffer[] = [];
  let isWriting = false;
  return {
    next() {
      isWriting = writes.length > 0;
      return isWriting ? { count: writes.length, frames: Buffer.concat(writes.splice(0)) } : inits;
    },
    hear(frame) {
      if (isWriting) return isStored(frame) ? 1 : 0;
      const { errorCode, producerId, producerEpoch } = decodeResponseFrame(InitProducerId, 4, frame);
      if (errorCode === ErrorCode.None)
        writes.push(produceFrame(target, encodeBatch(records, { producerId, producerEpoch, baseSequence: 0 })));
      return 0;
    },
  };
}
