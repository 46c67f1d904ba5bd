import { decodeResponseFrame, encodeRequestFrame } from '../../scripts/cluster/wire-client.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import { Produce } from '../../wire/generated/produce.js';
import type { Scenario } from '../scenarios.js';
import type { Leader } from './admin.js';
import { Connection } from './connection.js';
import type { Producer, ReadyBatch } from './ready-batch.js';
import type { Tally } from './verifier.js';

// The last version in which a request ends with fixed-size entries: partition, length, batch.
const PRODUCE_VERSION = 8;
const ENTRY_PREFIX_BYTES = 8;
const CORRELATION_ID_AT = 8;
const ACKS_ALL = -1;
const TIMEOUT_MS = 30_000;

export interface SenderOptions {
  scenario: Scenario;
  topic: string;
  leader: Leader;
  batches: readonly ReadyBatch[];
  producer: Producer;
  acknowledged: Tally;
  /** Which of the leader's partitions comes first. Producers that all began at the first would move as a herd. */
  firstTurn: number;
  /** A request has succeeded, and the sender has room for another. */
  onAcknowledged: (sender: Sender, latencyMs: number) => void;
  onFailure: (error: Error) => void;
}

/** A ready-made request. Only partitions, sequences and CRCs change between sends. */
interface Slot {
  frame: Buffer;
  batch: ReadyBatch;
  dueMs: number;
}

/** One producer's connection to one leader. It never retries: an error ends the run. */
export class Sender {
  readonly connection: Connection;
  readonly batchesPerRequest: number;
  /** When each request that waits for room in the window was due. */
  readonly dueMs: number[] = [];
  readonly #options: SenderOptions;
  readonly #free: Slot[];
  readonly #inFlight: Slot[] = [];
  /** Both by partition. */
  readonly #sendSequences: Int32Array;
  readonly #acknowledgedSequences: Int32Array;
  #turn: number;
  #correlationId = 0;

  constructor(options: SenderOptions) {
    const { scenario, topic, leader, batches, producer, onFailure } = options;
    this.#options = options;
    this.#turn = options.firstTurn;
    this.batchesPerRequest = Math.min(scenario.batchesPerRequest, leader.partitions.length);
    this.#sendSequences = new Int32Array(scenario.partitionCount);
    this.#acknowledgedSequences = new Int32Array(scenario.partitionCount);
    this.#free = Array.from({ length: scenario.requestsInFlight }, (_, index) => {
      const batch = batches[index % batches.length]!;
      const records = batch.copyFor(producer);
      const partitionData = Array.from({ length: this.batchesPerRequest }, () => ({ records }));
      const request = { acks: ACKS_ALL, timeoutMs: TIMEOUT_MS, topicData: [{ name: topic, partitionData }] };
      return { frame: encodeRequestFrame(Produce, PRODUCE_VERSION, request, 0, 'bench'), batch, dueMs: 0 };
    });
    this.connection = new Connection(leader.address, { onReply: (frame) => this.#receive(frame), onFailure });
  }

  get isIdle(): boolean {
    return this.#inFlight.length === 0 && this.dueMs.length === 0;
  }

  /** Sends the requests that are due while the window has room. When saturating, one is always due. */
  fill(isSaturating: boolean): void {
    while (this.#free.length > 0 && (isSaturating || this.dueMs.length > 0)) {
      this.#send(this.#free.shift()!, this.dueMs.shift() ?? performance.now());
    }
  }

  #send(slot: Slot, dueMs: number): void {
    const { producer, leader } = this.#options;
    const { frame, batch } = slot;
    const entryBytes = ENTRY_PREFIX_BYTES + batch.bytes.length;
    for (let at = frame.length - this.batchesPerRequest * entryBytes; at < frame.length; at += entryBytes) {
      const partition = leader.partitions[this.#turn++ % leader.partitions.length]!;
      frame.writeInt32BE(partition, at);
      batch.stamp(frame, at + ENTRY_PREFIX_BYTES, producer, this.#sendSequences[partition]!);
      this.#sendSequences[partition]! += batch.recordCount;
    }
    frame.writeInt32BE(++this.#correlationId, CORRELATION_ID_AT);
    slot.dueMs = dueMs;
    this.#inFlight.push(slot);
    this.connection.send(frame);
  }

  #receive(frame: Buffer): void {
    const { producer, acknowledged, onAcknowledged } = this.#options;
    const slot = this.#inFlight.shift();
    if (slot?.frame.readInt32BE(CORRELATION_ID_AT) !== frame.readInt32BE(0)) {
      throw new Error('a Produce reply came out of order');
    }
    const results = decodeResponseFrame(Produce, PRODUCE_VERSION, frame).responses[0]?.partitionResponses ?? [];
    if (results.length !== this.batchesPerRequest) {
      throw new Error(`a Produce of ${this.batchesPerRequest} batches got ${results.length} results`);
    }
    for (const { index, errorCode, baseOffset } of results) {
      if (errorCode !== ErrorCode.None) throw new Error(`Produce to partition ${index}: ${errorName(errorCode)}`);
      acknowledged.add(index, producer.id, this.#acknowledgedSequences[index]!, baseOffset);
      this.#acknowledgedSequences[index]! += slot.batch.recordCount;
    }
    this.#free.push(slot);
    onAcknowledged(this, performance.now() - slot.dueMs);
  }
}
