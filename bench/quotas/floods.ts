// Clients that produce to one topic and consume another as fast as they are let, and count the bytes of values.
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import kafkajs from 'kafkajs';
import { spawnTethered } from '../../scripts/cluster/index.js';
import { ensureLibrdkafkaPython } from '../../scripts/tools/index.js';

export const VALUE = Buffer.alloc(1000);

export interface Target {
  readonly addresses: readonly string[];
  readonly sink: string;
  readonly source: string;
  readonly partitionCount: number;
  readonly batchBytes: number;
}

export interface Flood {
  /** Acknowledged, and received. */
  readonly bytes: { produce: number; fetch: number };
  /** Rejects if the client saw any error. */
  stop(): Promise<void>;
}

export async function floodWithKafkajs({
  addresses,
  sink,
  source,
  partitionCount,
  batchBytes,
}: Target): Promise<Flood> {
  const kafka = new kafkajs.Kafka({ brokers: [...addresses], logLevel: kafkajs.logLevel.ERROR });
  const producer = kafka.producer({
    createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
    retry: { retries: 0 },
  });
  const consumer = kafka.consumer({ groupId: sink, maxWaitTimeInMs: 500 });
  const bytes = { produce: 0, fetch: 0 };
  const errors: unknown[] = [];
  let isStopped = false;
  consumer.on(consumer.events.CRASH, ({ payload }) => errors.push(payload.error));
  await Promise.all([producer.connect(), consumer.connect()]);
  await consumer.subscribe({ topic: source, fromBeginning: true });
  await consumer.run({
    eachBatch: ({ batch }) => Promise.resolve(void (bytes.fetch += batch.messages.length * VALUE.length)),
  });
  const send = async (partition: number): Promise<void> => {
    const messages = Array.from({ length: batchBytes / VALUE.length }, () => ({ value: VALUE, partition }));
    for (; !isStopped; bytes.produce += batchBytes) await producer.send({ topic: sink, messages });
  };
  const senders = Array.from({ length: partitionCount }, (_, index) =>
    send(index).catch((error) => errors.push(error)),
  );
  return {
    bytes,
    async stop() {
      isStopped = true;
      await Promise.all(senders);
      await Promise.all([producer.disconnect(), consumer.disconnect()]);
      if (errors.length > 0) throw new Error('kafkajs failed', { cause: errors[0] });
    },
  };
}

export async function floodWithLibrdkafka({
  addresses,
  sink,
  source,
  partitionCount,
  batchBytes,
}: Target): Promise<Flood> {
  const python = await ensureLibrdkafkaPython();
  const program = fileURLToPath(new URL('librdkafka.py', import.meta.url));
  const args = [addresses.join(), sink, source, partitionCount, VALUE.length, batchBytes].map(String);
  const child = spawnTethered([python.command, program, ...args], python.env, ['ignore', 'pipe', 'inherit']);
  const closed = new Promise((resolve) => child.once('close', resolve));
  const bytes = { produce: 0, fetch: 0 };
  createInterface({ input: child.stdout! }).on('line', (line) => {
    [bytes.produce = 0, bytes.fetch = 0] = line.split(' ').map(Number);
  });
  return {
    bytes,
    async stop() {
      if (child.exitCode !== null) throw new Error(`librdkafka ended with ${child.exitCode}`);
      child.kill('SIGKILL');
      await closed;
    },
  };
}
