// The large transfers of the part `payloads`, as a process of their own, so that they cannot delay the timing of small
// records. It says "ready", is told to start and to stop, and then says how many values it has moved.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import type { TopicPartition } from '../compat-tests/support/requests.js';
import { batchOf, range } from '../compat-tests/support/values.js';
import { decodeResponseFrame, encodeRequestFrame } from '../scripts/cluster/wire-client.js';
import { Fetch } from '../wire/generated/fetch.js';
import { Produce } from '../wire/generated/produce.js';
import { sum } from './usage.js';

const TRANSFERS_EACH_WAY = 5;
const MB = 1e6;

export interface Load {
  readonly host: string;
  readonly port: number;
  readonly valueBytes: number;
  readonly written: TopicPartition;
  readonly read: TopicPartition;
}

const load = JSON.parse(process.argv[2]!) as Load;
const { valueBytes, written, read } = load;
const batch = batchOf([Buffer.alloc(valueBytes, randomBytes(1_000_003))]);
const topicData = [{ name: written.topic, partitionData: [{ index: written.partition, records: batch }] }];
const upload = encodeRequestFrame(Produce, 9, { acks: -1, timeoutMs: 120_000, topicData }, 1);
const topics = [
  { topic: read.topic, partitions: [{ partition: read.partition, fetchOffset: 0, partitionMaxBytes: MB }] },
];
const download = encodeRequestFrame(Fetch, 12, { replicaId: -1, maxBytes: MB, topics }, 1);
const isStored = (start: Buffer): boolean =>
  decodeResponseFrame(Produce, 9, start).responses[0]!.partitionResponses[0]!.errorCode === 0;
const stop = new AbortController();
process.once('disconnect', () => process.exit());
process.send!('ready');
await once(process, 'message');
process.once('message', () => stop.abort());
const counts = await Promise.all(
  range(TRANSFERS_EACH_WAY).flatMap(() => [
    repeat(load, upload, isStored, stop.signal),
    repeat(load, download, (_, sizeBytes) => sizeBytes > valueBytes, stop.signal),
  ]),
);
process.send!(sum(counts));

/** Sends one request again and again, and keeps only the start of each reply. Resolves to how many there were. */
async function repeat(
  { host, port }: Load,
  request: Buffer,
  isGood: (start: Buffer, sizeBytes: number) => boolean,
  signal: AbortSignal,
): Promise<number> {
  const buffer = Buffer.allocUnsafeSlow(256 * 1024);
  let [count, leftBytes] = [0, 0];
  const callback = (length: number): boolean => {
    if (leftBytes === 0) {
      leftBytes = 4 + buffer.readInt32BE(0);
      if (!isGood(buffer.subarray(4, length), leftBytes)) socket.destroy(new Error('a transfer was refused'));
    }
    if ((leftBytes -= length) > 0) return true;
    count++;
    if (signal.aborted) socket.destroy();
    else socket.write(request);
    return true;
  };
  const socket = connect({ host, port, onread: { buffer, callback } });
  socket.write(request);
  await once(socket, 'close');
  if (!signal.aborted || leftBytes > 0) throw new Error('the node closed the connection of a transfer');
  return count;
}
