// Values just under the size at which they go to the object store, and just over it, through one connection.
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Probe, succeeded } from '../../compat-tests/support/probe.js';
import { batchesIn, fetchFrom, produce } from '../../compat-tests/support/requests.js';
import { batchOf, range } from '../../compat-tests/support/values.js';
import { type NodeOptions, startNode } from '../../scripts/cluster/index.js';
import { S3Proxy } from '../../scripts/cluster/s3-proxy.js';
import { startS3 } from '../../scripts/cluster/s3.js';
import { INLINE_VALUE_BYTES_MAX } from '../../wire/payload-terms.js';
import type { Part, PartContext, Row } from '../part.js';

const RECORD_COUNT = { full: 1500, quick: 400 };
const WARM_COUNT = 100;
/** An awaited send, and the default of Java and of an idempotent librdkafka. */
const IN_FLIGHT_COUNTS = [1, 5];
/** Every client's default. */
const PARTITION_FETCH_BYTES = 1024 * 1024;
const SIDES = { under: INLINE_VALUE_BYTES_MAX, over: INLINE_VALUE_BYTES_MAX + 1 };
/** A store on loopback hides what its round trips cost. */
const DISTANCE_MS = 10;

export const run: Part = async (context, onProgress) => {
  const count = RECORD_COUNT[context.options.isQuick ? 'quick' : 'full'];
  const rows = await measure(context, 'directory', {}, count);
  const server = await startS3('/dev/shm');
  const proxy = await S3Proxy.start(server.port);
  proxy.fault = () => sleep(DISTANCE_MS, undefined);
  try {
    const { kind } = server.tool;
    rows.push(...(await measure(context, kind, server.settings(), count)));
    onProgress(rows);
    const far = await measure(context, `${kind} ${DISTANCE_MS} ms away`, server.settings(proxy.endpoint), count / 4);
    return [...rows, ...far];
  } finally {
    proxy.close();
    await server.stop();
  }
};

async function measure(
  { cli, workDir, options }: PartContext,
  store: string,
  settings: NonNullable<NodeOptions['settings']>,
  count: number,
): Promise<Row[]> {
  const node = await startNode({
    cli,
    dataDir: join(workDir, `threshold-${store}`),
    settings,
    args: options.settings.flatMap((setting) => ['--set', setting]),
    nodeFlags: options.profileDir === undefined ? [] : ['--cpu-prof', `--cpu-prof-dir=${options.profileDir}`],
  });
  const probe = new Probe([node.address]);
  const rows: Row[] = [];
  try {
    for (const [side, valueBytes] of Object.entries(SIDES)) {
      const to = await probe.createTopic(side);
      const client = await probe.connect();
      const batch = batchOf([randomBytes(valueBytes)]);
      const send = async (recordCount: number): Promise<void> => {
        for (let sent = 0; sent < recordCount; sent++) succeeded(await produce(client, to, batch));
      };
      const time = async (what: string, work: () => Promise<unknown>): Promise<void> => {
        const startMs = performance.now();
        await work();
        const quorate = (count * valueBytes) / 1000 / (performance.now() - startMs);
        rows.push({ name: `${store}, just ${side} 256 KiB: ${what}`, unit: 'MB/s', quorate });
      };
      await send(WARM_COUNT);
      for (const lanes of IN_FLIGHT_COUNTS)
        await time(`produce, ${lanes} in flight`, () => Promise.all(range(lanes).map(() => send(count / lanes))));
      await time('fetch', async () => {
        for (let offset = 0; offset < count;)
          offset += batchesIn(
            succeeded(await fetchFrom(client, to, offset, { partitionMaxBytes: PARTITION_FETCH_BYTES })),
          ).length;
      });
    }
    return rows;
  } finally {
    probe.close();
    await node.terminate();
  }
}
