// Idempotent producers that keep going through every fault. Their timeouts are short so that faults can be too.
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Kafka, logLevel, Partitioners, type Producer } from 'kafkajs';
import { ensureLibrdkafkaPython } from '../../../scripts/tools/index.js';
import { range } from '../../support/values.js';
import { type History, PARTITION_COUNT, TOPIC } from './history.js';
import { JsonProcess } from './json-process.js';

const PACE_MS = 100;
const RECORDS_PER_PARTITION = 3;
const REQUEST_TIMEOUT_MS = 3000;
const UNACKNOWLEDGED_MAX = 2000;

export interface ClientParts {
  addresses: readonly string[];
  history: History;
  log: (line: string) => void;
  /** Ends the load. */
  signal: AbortSignal;
}

/** Resolves once the load has ended and everything in flight has its outcome. */
export async function runProducers(parts: ClientParts): Promise<void> {
  await Promise.all([runLibrdkafka(parts), ...range(PARTITION_COUNT).map((partition) => runKafkajs(parts, partition))]);
}

/**
 * One producer for each partition. When a send spans brokers and a leader moves, kafkajs itself drops or repeats a
 * partition. A producer that gave up is replaced, as it would reuse the sequences of records that may be stored.
 */
async function runKafkajs(parts: ClientParts, partition: number): Promise<void> {
  for (let life = 0; !parts.signal.aborted; life++) {
    const writer = `kafkajs-${partition}-${life}`;
    const producer = new Kafka({
      clientId: 'kafkajs',
      brokers: [...parts.addresses],
      logLevel: logLevel.NOTHING,
      requestTimeout: 2 * REQUEST_TIMEOUT_MS,
    }).producer({ idempotent: true, retry: { retries: 5 }, createPartitioner: Partitioners.DefaultPartitioner });
    try {
      await producer.connect();
      while (!parts.signal.aborted) await sendOnce(producer, parts.history, writer, partition);
    } catch (error) {
      parts.log(`${writer} gave up: ${String(error)}`);
    }
    await producer.disconnect();
    await sleep(PACE_MS);
  }
}

async function sendOnce(producer: Producer, history: History, writer: string, partition: number): Promise<void> {
  const messages = range(RECORDS_PER_PARTITION).map(() => ({ partition, value: history.nextValue(writer) }));
  const [result] = await producer.send({ topic: TOPIC, messages, timeout: REQUEST_TIMEOUT_MS });
  if (result === undefined) throw new Error('send() resolved without the partition');
  messages.forEach(({ value }, index) => history.acknowledge(value, partition, Number(result.baseOffset) + index));
  await sleep(PACE_MS);
}

type Report =
  | { event: 'delivered'; value: string; partition: number; offset: number }
  | { event: 'error'; text: string; fatal: boolean };

async function runLibrdkafka({ addresses, history, log, signal }: ClientParts): Promise<void> {
  const { command, env } = await ensureLibrdkafkaPython();
  const script = fileURLToPath(new URL('../../support/clients/librdkafka.py', import.meta.url));
  const config = {
    'bootstrap.servers': addresses.join(),
    'client.id': 'librdkafka',
    'enable.idempotence': true,
    'request.timeout.ms': REQUEST_TIMEOUT_MS,
    'socket.timeout.ms': 2 * REQUEST_TIMEOUT_MS,
    'reconnect.backoff.max.ms': 1000,
  };
  let sentCount = 0;
  let deliveredCount = 0;
  const producer = new JsonProcess<Report>([command, script, 'produce', TOPIC, JSON.stringify(config)], {
    env,
    log,
    onEvent(report) {
      if (report.event === 'delivered') {
        deliveredCount++;
        history.acknowledge(Buffer.from(report.value, 'hex'), report.partition, report.offset);
      } else if (report.fatal) history.violated('client failed', `the librdkafka producer: ${report.text}`);
    },
  });
  while (!signal.aborted && producer.isRunning) {
    const count = Math.min(PARTITION_COUNT * RECORDS_PER_PARTITION, UNACKNOWLEDGED_MAX - sentCount + deliveredCount);
    for (const _ of range(count)) {
      const value = history.nextValue('librdkafka').toString('hex');
      producer.send({ key: String(sentCount++), value, headers: [], timestampMs: Date.now() });
    }
    await sleep(PACE_MS);
  }
  await producer.finish();
}
