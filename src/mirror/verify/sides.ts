import { createHash } from 'node:crypto';
import { ErrorCode } from '../../../wire/errors.js';
import type { PartitionInfo } from '../../control/view.js';
import { ObjectStoreError } from '../../objects/store.js';
import type { BulkProcedure, Parcel } from '../../replication/bulk-calls.js';
import { Read, ReadSet } from '../../service/read-set.js';
import { operatorIn } from '../../tenancy/principal.js';
import type { CutoverParts } from '../cutover/parts.js';
import type { SourceClient } from '../source/client.js';
import { checked, SourceError } from '../source/connection.js';
import { Landmark, listOffsets, type SourcePartition } from '../source/offsets.js';
import { type Fetched, fetchOne, READ_COMMITTED } from '../source/records.js';
import type { Side } from './cursor.js';

const FETCH_BYTES = 1024 * 1024;
const CALL_TIMEOUT_MS = 5000;

export function sourceSide(client: SourceClient, place: SourcePartition, knownLeaderId: number): Side {
  let leaderId: number | undefined = knownLeaderId;
  /** The leader is looked up again after anything but a success. */
  const atLeader = async <Value>(ask: (nodeId: number) => Promise<Value>, isGood: (value: Value) => boolean) => {
    let nodeId = leaderId;
    leaderId = undefined;
    if (nodeId === undefined) {
      const { partitions } = checked('Metadata', (await client.metadata([place.topic])).topics[0]);
      nodeId = partitions.find(({ partitionIndex }) => partitionIndex === place.index)?.leaderId ?? -1;
    }
    const value = await ask(nodeId);
    if (isGood(value)) leaderId = nodeId;
    return value;
  };
  const find = async (timestamp: number, isolationLevel?: number): Promise<number> => {
    const ask = async (nodeId: number) => (await listOffsets(client, nodeId, [place], timestamp, isolationLevel))[0];
    const offset = await atLeader(ask, (found) => found !== undefined);
    if (offset === undefined) throw new SourceError('the source does not say where the partition starts and ends');
    return offset;
  };
  return {
    bounds: async () => ({
      startOffset: await find(Landmark.Earliest),
      stableOffset: await find(Landmark.Latest, READ_COMMITTED),
      endOffset: await find(Landmark.Latest),
    }),
    fetch: (offset) =>
      atLeader(
        (nodeId) => fetchOne(client, nodeId, place, offset, FETCH_BYTES),
        ({ errorCode }) => errorCode === ErrorCode.None,
      ),
    digestOf: () => Promise.reject(new SourceError('the source sent a reference in place of a value')),
  };
}

interface Want {
  readonly tenant: string;
  readonly topicId: string;
  readonly index: number;
  readonly offset: number;
}

type Extent = Omit<Fetched, 'records'>;

/** Reads this cluster's partitions from their leaders, through the same service as consumers. */
export class CopySides {
  private readonly askLeader: BulkProcedure<Want, Extent>;

  constructor(private readonly parts: CutoverParts) {
    this.askLeader = parts.bulk.define('mirrorRead', ({ value }) => this.readHere(value));
  }

  of(partition: PartitionInfo): Side {
    const { bounds, membership, payloads } = this.parts;
    const { topic, index } = partition;
    const leaderless = (): SourceError => new SourceError('the partition has no leader here');
    return {
      bounds: async () => {
        const found = (await bounds.find(topic, [partition], CALL_TIMEOUT_MS)).get(index);
        if (found === undefined) throw leaderless();
        return found;
      },
      fetch: async (offset) => {
        const nodeId = membership.leaderOf(partition)?.nodeId;
        const value = { tenant: topic.tenant, topicId: topic.topicId, index, offset };
        const answer = nodeId === undefined ? undefined : await this.askLeader(nodeId, { value }, CALL_TIMEOUT_MS);
        if (answer === undefined) throw leaderless();
        return { ...answer.value, records: answer.chunks![0]! };
      },
      digestOf: async (reference) => {
        if (payloads === undefined) throw new SourceError('this node has no object store');
        const { vault } = payloads.parts;
        const hash = createHash('sha256');
        try {
          for await (const chunk of vault.store.get(vault.keyOf(reference))) hash.update(chunk);
        } catch (error) {
          throw error instanceof ObjectStoreError
            ? new SourceError(`a payload cannot be read: ${error.message}`)
            : error;
        }
        return hash.digest('hex');
      },
    };
  }

  private readHere({ tenant, topicId, index, offset }: Want): Promise<Parcel<Extent>> {
    const set = new ReadSet();
    const read = new Read('', topicId, index, set);
    read.offset = offset;
    read.maxBytes = FETCH_BYTES;
    set.activate(read);
    const limits = { maxWaitMs: 0, minBytes: 1, maxBytes: FETCH_BYTES, pacer: undefined };
    return new Promise((resolve) => {
      this.parts.fetch.start(set, { principal: operatorIn(tenant), zone: '', readsCommitted: true, ...limits }, () => {
        resolve({
          value: { errorCode: read.errorCode, aborted: [...read.aborted] },
          chunks: [Buffer.concat(read.records)],
        });
        set.remove(read);
      });
    });
  }
}
