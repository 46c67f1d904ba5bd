// As much of a Kafka client as the canary needs: one topic, one group, and no retries.
import { type ClientCodec, decodeResponseFrame, encodeRequestFrame, LENGTH_BYTES } from '../../wire/client-frames.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import { Fetch } from '../../wire/generated/fetch.js';
import { FindCoordinator } from '../../wire/generated/find-coordinator.js';
import { InitProducerId } from '../../wire/generated/init-producer-id.js';
import { Metadata } from '../../wire/generated/metadata.js';
import { OffsetCommit } from '../../wire/generated/offset-commit.js';
import { OffsetFetch } from '../../wire/generated/offset-fetch.js';
import { Produce } from '../../wire/generated/produce.js';
import { decodeBatch, encodeBatch, splitBatches } from '../../wire/records.js';
import type { Mark } from './reconcile.js';

/** Hands a request to a node's Kafka door. Neither it nor the reply has a size in front. Undefined if none came. */
export type Exchange = (nodeId: number, request: Buffer, timeoutMs: number) => Promise<Buffer | undefined>;

const FETCH_BYTES_MAX = 64 * 1024;

export class RequestFailure extends Error {
  constructor(
    api: string,
    /** Undefined if there was no reply. */
    readonly errorCode?: ErrorCode,
  ) {
    super(`${api}: ${errorCode === undefined ? 'no reply' : errorName(errorCode)}`);
  }
}

/** The same sending is stored once, however often it is sent. */
export interface Sending {
  readonly id: string;
  readonly producerId: number;
  readonly sequence: number;
  readonly timestampMs: number;
}

export interface CanaryClientParts {
  readonly nodeId: number;
  readonly exchange: Exchange;
  /** Of the topic, and of the group. */
  readonly name: string;
  readonly timeoutMs: number;
}

export class CanaryClient {
  constructor(private readonly parts: CanaryClientParts) {}

  async newProducerId(): Promise<number> {
    const request = { transactionalId: null, transactionTimeoutMs: 0 };
    return checked(InitProducerId, await this.send(this.parts.nodeId, InitProducerId, 4, request)).producerId;
  }

  async publish(index: number, sending: Sending): Promise<{ offset: number; logStartOffset: number }> {
    const { name, timeoutMs } = this.parts;
    const { id, producerId, sequence, timestampMs } = sending;
    const records = encodeBatch([{ key: null, value: Buffer.from(id), timestampMs }], {
      producerId,
      producerEpoch: 0,
      baseSequence: sequence,
    });
    const request = { acks: -1, timeoutMs, topicData: [{ name, partitionData: [{ index, records }] }] };
    const { responses } = await this.send(await this.leaderOf(index), Produce, 9, request);
    const { baseOffset, logStartOffset } = checked(Produce, responses[0]?.partitionResponses[0]);
    return { offset: baseOffset, logStartOffset };
  }

  /** The records from one offset up to and including another, which must be committed. */
  async consume(partition: number, fromOffset: number, lastOffset: number): Promise<Mark[]> {
    const leaderId = await this.leaderOf(partition);
    const marks: Mark[] = [];
    for (let fetchOffset = fromOffset; fetchOffset <= lastOffset;) {
      const partitions = [{ partition, fetchOffset, partitionMaxBytes: FETCH_BYTES_MAX }];
      const request = { maxWaitMs: 0, minBytes: 1, topics: [{ topic: this.parts.name, partitions }] };
      const reply = checked(Fetch, await this.send(leaderId, Fetch, 12, request));
      const batches = splitBatches(checked(Fetch, reply.responses[0]?.partitions[0]).records ?? Buffer.alloc(0));
      // A leader that has been replaced without knowing it may lack them, so this proves no loss.
      if (batches.length === 0) throw new RequestFailure(Fetch.name, ErrorCode.OffsetNotAvailable);
      for (const batch of batches) {
        for (const { offset, value } of await decodeBatch(batch)) {
          if (offset <= lastOffset) marks.push({ id: String(value), offset });
          fetchOffset = offset + 1;
        }
      }
    }
    return marks;
  }

  /** One mark for each partition: the last record that has been dealt with. */
  async commit(marks: readonly Mark[]): Promise<void> {
    const { name } = this.parts;
    const partitions = marks.map(({ id, offset }, partitionIndex) => ({
      partitionIndex,
      committedOffset: offset + 1,
      committedMetadata: id,
    }));
    const request = { groupId: name, memberId: '', topics: [{ name, partitions }] };
    const { topics } = await this.send(await this.coordinator(), OffsetCommit, 8, request);
    for (const index of marks.keys()) checked(OffsetCommit, topics[0]?.partitions[index]);
  }

  async committed(partitionIndexes: readonly number[]): Promise<(Mark | undefined)[]> {
    const { name } = this.parts;
    const request = { groupId: name, topics: [{ name, partitionIndexes }] };
    const { topics } = checked(OffsetFetch, await this.send(await this.coordinator(), OffsetFetch, 7, request));
    return partitionIndexes.map((index) => {
      const found = topics[0]?.partitions.find(({ partitionIndex }) => partitionIndex === index);
      const { committedOffset, metadata } = checked(OffsetFetch, found);
      return committedOffset < 0 ? undefined : { id: metadata ?? '', offset: committedOffset - 1 };
    });
  }

  private async leaderOf(index: number): Promise<number> {
    const request = { topics: [{ name: this.parts.name }], allowAutoTopicCreation: false };
    const { topics } = await this.send(this.parts.nodeId, Metadata, 9, request);
    return checked(Metadata, checked(Metadata, topics[0]).partitions[index]).leaderId;
  }

  private async coordinator(): Promise<number> {
    const { nodeId, name } = this.parts;
    return checked(FindCoordinator, await this.send(nodeId, FindCoordinator, 3, { key: name })).nodeId;
  }

  private async send<Request, Response>(
    nodeId: number,
    codec: ClientCodec<Request, Response>,
    version: number,
    request: NoInfer<Request>,
  ): Promise<Response> {
    const frame = encodeRequestFrame(codec, version, request, 0, 'quorate-canary');
    const reply = await this.parts.exchange(nodeId, frame.subarray(LENGTH_BYTES), this.parts.timeoutMs);
    if (reply === undefined) throw new RequestFailure(codec.name);
    return decodeResponseFrame(codec, version, reply);
  }
}

function checked<Part extends { readonly errorCode: number }>(api: { readonly name: string }, part?: Part): Part {
  if (part?.errorCode === ErrorCode.None) return part;
  throw new RequestFailure(api.name, part?.errorCode as ErrorCode | undefined);
}
