// The quiet tenant's process: a steady producer, and a consumer that waits for its records.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  batchesIn,
  fetchFrom,
  listOffset,
  produce,
  recordsIn,
  SpecialTime,
} from '../../compat-tests/support/requests.js';
import { batchOf } from '../../compat-tests/support/values.js';
import { logIn } from '../../scripts/cluster/log-in.js';
import { WireClient } from '../../scripts/cluster/wire-client.js';
import { ErrorCode } from '../../wire/errors.js';
import { answerOrders, PASSWORD, type Site } from './site.js';

const RECORDS_PER_SECOND = 300;
const VALUE_BYTES = 1000;
/** What has not arrived this long after the last send is an error. */
const PATIENCE_MS = 10_000;

export interface QuietOrder extends Site {
  readonly leadInMs: number;
  readonly durationMs: number;
}

export interface QuietFigures {
  readonly produceP99Ms: number;
  readonly deliveryP99Ms: number;
  /** Error codes, and records that were not acknowledged or not delivered. */
  readonly errorCount: number;
}

answerOrders(async ({ user, topic, leaders, leadInMs, durationMs }: QuietOrder): Promise<QuietFigures> => {
  const dial = async (address: string) =>
    logIn(await WireClient.connect(address), { username: user, password: PASSWORD });
  const [producers, consumers] = [await Promise.all(leaders.map(dial)), await Promise.all(leaders.map(dial))];
  const ends = await Promise.all(
    consumers.map((client, partition) => listOffset(client, { topic, partition }, SpecialTime.Latest)),
  );
  const count = Math.round((RECORDS_PER_SECOND * (leadInMs + durationMs)) / 1000);
  const sentMs: number[] = [];
  const [acknowledged, delivered] = [new Map<number, number>(), new Map<number, number>()];
  let errorCount = 0;
  const fail = () => errorCount++;

  const consume = async (client: WireClient, partition: number) => {
    for (let { offset } = ends[partition]!; ;) {
      const reply = await fetchFrom(client, { topic, partition }, offset, { maxWaitMs: 500 });
      if (reply.errorCode !== ErrorCode.None) return fail();
      for (const record of await recordsIn(batchesIn(reply))) {
        const index = record.value!.readInt32BE();
        delivered.set(index, performance.now() - sentMs[index]!);
        offset = record.offset + 1;
      }
    }
  };
  consumers.forEach((client, partition) => void consume(client, partition).catch(fail));

  // No send waits for an earlier reply, so a stall counts for every record that was due during it.
  for (let index = 0, startMs = performance.now(); index < count; index++) {
    const earlyMs = startMs + (1000 * index) / RECORDS_PER_SECOND - performance.now();
    if (earlyMs > 0) await sleep(earlyMs);
    const [value, partition] = [Buffer.alloc(VALUE_BYTES), index % leaders.length];
    value.writeInt32BE(index);
    sentMs.push(performance.now());
    produce(producers[partition]!, { topic, partition }, batchOf([value])).then(({ errorCode }) => {
      if (errorCode === ErrorCode.None) acknowledged.set(index, performance.now() - sentMs[index]!);
    }, fail);
  }
  const deadlineMs = performance.now() + PATIENCE_MS;
  while (acknowledged.size + delivered.size < 2 * count && performance.now() < deadlineMs) await sleep(10);
  for (const client of [...producers, ...consumers]) client.abandon();

  const p99Of = (latenciesMs: ReadonlyMap<number, number>) => {
    const measured = sentMs.map((_, index) => latenciesMs.get(index) ?? PATIENCE_MS);
    const sorted = measured.slice(Math.round((RECORDS_PER_SECOND * leadInMs) / 1000)).sort((a, b) => a - b);
    return sorted[Math.ceil(0.99 * sorted.length) - 1]!;
  };
  return {
    produceP99Ms: p99Of(acknowledged),
    deliveryP99Ms: p99Of(delivered),
    errorCount: errorCount + 2 * count - acknowledged.size - delivered.size,
  };
});
