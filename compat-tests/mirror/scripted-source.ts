// A broker as old as Kafka 1.1, with one partition whose bytes a test chooses.
import { LOOPBACK } from '../../scripts/cluster/ports.js';
import { tcpNetwork } from '../../src/platform/tcp-network.js';
import { batchEndOffset } from '../../wire/batch.js';
import type { ApiCodec } from '../../wire/codec.js';
import { ErrorCode } from '../../wire/errors.js';
import { ApiVersions } from '../../wire/generated/api-versions.js';
import { DescribeConfigs } from '../../wire/generated/describe-configs.js';
import { Fetch } from '../../wire/generated/fetch.js';
import { ListOffsets } from '../../wire/generated/list-offsets.js';
import { Metadata } from '../../wire/generated/metadata.js';
import { readRequestHeader, writeResponseHeader } from '../../wire/headers.js';
import { Reader } from '../../wire/reader.js';
import { Writer } from '../../wire/writer.js';

export async function startScriptedSource(topic: string, startOffset: number, policy = 'delete') {
  const log = { batches: [] as Buffer[], garbles: false };
  const api = <Request, Response>(
    codec: ApiCodec<Request, Response>,
    version: number,
    answer: (request: Request) => NoInfer<Response>,
  ) => ({
    apiKey: codec.key,
    minVersion: version,
    maxVersion: version,
    serve(reader: Reader, writer: Writer, correlationId: number) {
      writeResponseHeader(writer, codec, version, correlationId);
      codec.encodeResponse(writer, answer(codec.decodeRequest(reader, version)), version);
    },
  });
  const configs = Object.entries({ 'retention.ms': '-1', 'cleanup.policy': policy }).map(([name, value]) => ({
    name,
    value,
  }));
  const apis: ReturnType<typeof api>[] = [
    api(ApiVersions, 0, () => ({ apiKeys: apis })),
    api(Metadata, 4, () => ({
      brokers: [{ nodeId: 7, ...listener.address }],
      topics: [{ name: topic, partitions: [{ partitionIndex: 0, leaderId: 7 }] }],
    })),
    api(DescribeConfigs, 1, () => ({ results: [{ resourceName: topic, configs }] })),
    api(ListOffsets, 2, () => ({ topics: [{ name: topic, partitions: [{ offset: startOffset }] }] })),
    api(Fetch, 5, ({ topics }) => {
      const { fetchOffset } = topics[0]!.partitions[0]!;
      const endOffset = Math.max(startOffset, ...log.batches.map((batch) => batchEndOffset(batch, 0)));
      const partition = {
        errorCode: fetchOffset < startOffset || fetchOffset > endOffset ? ErrorCode.OffsetOutOfRange : ErrorCode.None,
        highWatermark: endOffset,
        lastStableOffset: endOffset,
        logStartOffset: startOffset,
        records: Buffer.concat(log.batches.filter((batch) => batchEndOffset(batch, 0) > fetchOffset)),
      };
      return { responses: [{ topic, partitions: [partition] }] };
    }),
  ];
  const listener = await tcpNetwork.listen({ host: LOOPBACK, port: 0 }, (link) => {
    link.frameBytesMax = 1 << 20;
    const frame = (buffer: Buffer, start: number, end: number): boolean => {
      const reader = new Reader(buffer, start, end);
      const { apiKey, correlationId } = readRequestHeader(reader);
      const writer = new Writer();
      writer.int32(0);
      apis.find((each) => each.apiKey === apiKey)!.serve(reader, writer, correlationId);
      const reply = Buffer.from(writer.finish());
      reply.writeInt32BE(reply.length - 4);
      link.send(log.garbles ? reply.fill(0x7f, 8) : reply);
      return true;
    };
    return { frame, badFrame: (reason) => link.close(reason), drained() {}, closed() {} };
  });
  return { log, address: `${LOOPBACK}:${listener.address.port}`, stop: () => listener.close() };
}
