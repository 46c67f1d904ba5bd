import type { WireClient } from '../../scripts/cluster/wire-client.js';
import { batchRecordCount } from '../../wire/batch.js';
import { Produce } from '../../wire/generated/produce.js';
import { expectCode, expectEqual, only } from './replies.js';

const REQUESTS_IN_FLIGHT = 5;
const TIMEOUT_MS = 60_000;

export interface Destination {
  leader: WireClient;
  topic: string;
  partition: number;
}

export async function produce(
  { leader, topic, partition }: Destination,
  records: Buffer,
  version = 8,
  transactionalId: string | null = null,
): Promise<{ errorCode: number; baseOffset: number }> {
  const topicData = [{ name: topic, partitionData: [{ index: partition, records }] }];
  const reply = await leader.send(Produce, version, { transactionalId, acks: -1, timeoutMs: TIMEOUT_MS, topicData });
  return only('partitions', only('topics', reply.responses).partitionResponses);
}

/** Fills the one partition of a new topic. */
export async function fillPartition(
  leader: WireClient,
  topic: string,
  recordCount: number,
  batchAt: (baseOffset: number) => Buffer,
): Promise<void> {
  let nextOffset = 0;
  const produceInTurn = async () => {
    while (nextOffset < recordCount) {
      const baseOffset = nextOffset;
      const batch = batchAt(baseOffset);
      nextOffset += batchRecordCount(batch, 0);
      const reply = await produce({ leader, topic, partition: 0 }, batch);
      expectCode('Produce', reply);
      expectEqual('the offset of a batch', reply.baseOffset, baseOffset);
    }
  };
  await Promise.all(Array.from({ length: REQUESTS_IN_FLIGHT }, produceInTurn));
}
