// Reading a topic's one partition from each of its replicas, as a consumer in that replica's zone does.
import { Fetch } from '../../wire/generated/fetch.js';
import { Metadata } from '../../wire/generated/metadata.js';
import { splitBatches } from '../../wire/records.js';
import type { System } from '../systems.js';
import type { Connect } from '../timings/connections.js';
import { expectCode, expectEqual, only } from '../timings/replies.js';

/** The first that Quorate's followers serve by default. */
const FETCH_VERSION = 12;

/** Resolves to at least one batch, and throws if the replica serves none. */
export type ReadReplica = (fetchOffset: number, bytesMax: number) => Promise<Buffer[]>;

export async function connectReplicas({ addresses }: System, connect: Connect, topic: string): Promise<ReadReplica[]> {
  const { brokers } = await (await connect(addresses[0]!)).send(Metadata, 12, { topics: [] });
  expectEqual('the number of brokers', brokers.length, addresses.length);
  return Promise.all(
    brokers.map(async ({ host, port, rack }): Promise<ReadReplica> => {
      const client = await connect(`${host}:${port}`);
      return async (fetchOffset, partitionMaxBytes) => {
        const topics = [{ topic, partitions: [{ partition: 0, fetchOffset, partitionMaxBytes }] }];
        const reply = await client.send(Fetch, FETCH_VERSION, { rackId: rack ?? '', topics });
        const partition = only('partitions', only('topics', reply.responses).partitions);
        expectCode('Fetch', partition);
        const batches = splitBatches(partition.records ?? Buffer.alloc(0));
        if (batches.length === 0) throw new Error(`${host}:${port} serves nothing from offset ${fetchOffset}`);
        return batches;
      };
    }),
  );
}
