// Writers that keep going through faults, and record in a ledger what they were told.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished } from 'vitest';
import { waitFor } from '../../scripts/cluster/index.js';
import { ConnectionClosedError } from '../../scripts/cluster/wire-client.js';
import { ErrorCode } from '../../wire/errors.js';
import { kafkajsProducer } from './clients/kafkajs.js';
import { startLibrdkafkaProducer } from './clients/librdkafka.js';
import type { Ledger } from './ledger.js';
import type { Probe } from './probe.js';
import { produce } from './requests.js';
import { batchOf, range } from './values.js';

/** The real clients pause this long between sends, to leave two cores enough time for the brokers. */
const PACE_MS = 10;
const RECORDS_PER_SEND = 12;
const UNACKNOWLEDGED_MAX = 2000;

export interface Load {
  /** Waits until `count` more records have been acknowledged than at the time of the call. */
  progress(count: number): Promise<void>;
  /** Finishes what is in flight. Fails if the client ever gave up. */
  stop(): Promise<void>;
}

function repeat(ledger: Ledger, writer: string, step: () => Promise<void>, errors: string[] = []): Load {
  let isStopping = false;
  onTestFinished(() => {
    isStopping = true;
  });
  const finished = (async () => {
    while (!isStopping) await step();
  })().catch((error: unknown) => void errors.push(String(error)));
  const expectNoErrors = () => expect(errors.slice(0, 3), `errors of ${writer}`).toEqual([]);
  return {
    async progress(count) {
      const target = ledger.acknowledgedCount(writer) + count;
      await waitFor(
        `${writer} to make progress`,
        () => errors.length > 0 || ledger.acknowledgedCount(writer) >= target,
      );
      expectNoErrors();
    },
    async stop() {
      isStopping = true;
      await finished;
      expectNoErrors();
    },
  };
}

/** An idempotent kafkajs producer on default settings, each of whose sends spans every partition. */
export async function startKafkajsLoad(
  addresses: readonly string[],
  ledger: Ledger,
  partitionCount: number,
): Promise<Load> {
  const producer = await kafkajsProducer(addresses, { idempotent: true });
  return repeat(ledger, 'kafkajs', async () => {
    let messages = range(RECORDS_PER_SEND).map((index) => ({
      partition: index % partitionCount,
      value: ledger.nextValue('kafkajs'),
    }));
    // When a partition moves to a broker that has already answered its share of a send, kafkajs resolves without it.
    // Only partitions in the result count as acknowledged. The rest are sent again, because kafkajs will reuse their
    // sequence numbers, and any other records under those numbers would look like a retry.
    while (messages.length > 0) {
      for (const { partition, baseOffset } of await producer.send({ topic: ledger.topic, messages })) {
        const written = messages.filter((message) => message.partition === partition);
        written.forEach(({ value }, index) => ledger.acknowledge(value, partition, Number(baseOffset) + index));
        messages = messages.filter((message) => message.partition !== partition);
      }
    }
    await sleep(PACE_MS);
  });
}

/** An idempotent librdkafka producer on default settings. */
export async function startLibrdkafkaLoad(addresses: readonly string[], ledger: Ledger): Promise<Load> {
  const producer = await startLibrdkafkaProducer(
    addresses,
    ledger.topic,
    { 'enable.idempotence': true },
    (value, partition, offset) => ledger.acknowledge(value ?? Buffer.alloc(0), partition, offset),
  );
  let sentCount = 0;
  const step = async () => {
    if (sentCount - ledger.acknowledgedCount('librdkafka') < UNACKNOWLEDGED_MAX) {
      producer.send(
        range(RECORDS_PER_SEND).map(() => ({
          key: String(sentCount++),
          value: ledger.nextValue('librdkafka'),
          headers: [],
          timestampMs: Date.now(),
        })),
      );
    }
    await sleep(PACE_MS);
  };
  const load = repeat(ledger, 'librdkafka', step, producer.fatalErrors);
  return {
    ...load,
    async stop() {
      await load.stop();
      await producer.stop();
      expect(producer.fatalErrors).toEqual([]);
      expect(ledger.acknowledgedCount('librdkafka')).toBe(sentCount);
    },
  };
}

export interface WireLoadShape {
  writer: string;
  partition: number;
  recordBytes: number;
  recordsPerBatch: number;
  batchesInFlight: number;
}

/** Pipelined batches of an exact size, as fast as they are acknowledged. A batch that fails is not sent again. */
export function startWireLoad(probe: Probe, ledger: Ledger, shape: WireLoadShape): Load {
  const { writer, partition, recordBytes, recordsPerBatch, batchesInFlight } = shape;
  const to = { topic: ledger.topic, partition };
  let route: ReturnType<Probe['connect']> | undefined;
  return repeat(ledger, writer, async () => {
    const client = await (route ??= waitFor('a leader', async () => probe.connect((await probe.leader(to)).nodeId)));
    const sendBatch = async () => {
      const values = range(recordsPerBatch).map(() => ledger.nextValue(writer, recordBytes));
      const { errorCode, baseOffset } = await produce(client, to, batchOf(values));
      if (errorCode !== ErrorCode.None) return client.close();
      values.forEach((value, index) => ledger.acknowledge(value, partition, baseOffset + index));
    };
    await Promise.all(range(batchesInFlight).map(() => sendBatch().catch(ignoreClosedConnection)));
    if (!client.isOpen) route = undefined;
  });
}

export function ignoreClosedConnection(error: unknown): undefined {
  if (!(error instanceof ConnectionClosedError)) throw error;
  return undefined;
}
