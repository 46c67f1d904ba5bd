import { EMPTY_BYTES } from '../../../wire/codec.js';
import { Fetch } from '../../../wire/generated/fetch.js';
import type { SourceClient } from './client.js';
import { checked, SourceError } from './connection.js';
import type { SourcePartition } from './offsets.js';

export const READ_COMMITTED = 1;
const BY_NAME = { max: 12 };

export interface Fetched {
  readonly errorCode: number;
  readonly records: Buffer;
  readonly aborted: readonly { readonly producerId: number; readonly firstOffset: number }[];
}

/** What a consumer of committed records would be sent at once. It holds at least a batch, if there is one. */
export async function fetchOne(
  client: SourceClient,
  nodeId: number,
  { topic, index: partition }: SourcePartition,
  fetchOffset: number,
  maxBytes: number,
): Promise<Fetched> {
  const topics = [{ topic, partitions: [{ partition, fetchOffset, partitionMaxBytes: maxBytes }] }];
  const request = { maxWaitMs: 0, minBytes: 1, maxBytes, isolationLevel: READ_COMMITTED, topics };
  const reply = checked(Fetch.name, await client.send(nodeId, Fetch, request, BY_NAME)).responses[0]?.partitions[0];
  if (reply === undefined) throw new SourceError('Fetch: no answer');
  return {
    errorCode: reply.errorCode,
    records: reply.records ?? EMPTY_BYTES,
    aborted: reply.abortedTransactions ?? [],
  };
}
