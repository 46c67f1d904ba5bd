// kafkajs as the benchmark's producer or consumer. ../protocol.ts describes the input and output.
import { openSync, readSync, writeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { crc32 } from '@node-rs/crc32';
import { Kafka, logLevel, type Message } from 'kafkajs';
import type { Consumed, Produced, ProduceOrder, ReportOrder, Setup } from '../protocol.js';

const INT64_BYTES = 8;

class Progress {
  readonly #descriptor: number;
  readonly #bytes = Buffer.alloc(INT64_BYTES);

  constructor(file: string) {
    this.#descriptor = openSync(file, 'r+');
  }

  read(): number {
    readSync(this.#descriptor, this.#bytes, 0, INT64_BYTES, 0);
    return Number(this.#bytes.readBigUInt64BE());
  }

  write(recordCount: number): void {
    this.#bytes.writeBigUInt64BE(BigInt(recordCount));
    writeSync(this.#descriptor, this.#bytes, 0, INT64_BYTES, 0);
  }
}

interface Client {
  answer(order: ProduceOrder | ReportOrder): Promise<Produced> | Consumed;
  close(): Promise<void>;
}

async function openWriter(kafka: Kafka, topic: string, setup: Setup, progress: Progress): Promise<Client> {
  const lingerMs = Number(setup.settings.lingerMs);
  const sendRecordsMax = Number(setup.settings.sendRecordsMax);
  const keys = setup.keys.map((key) => Buffer.from(key));
  const template = Buffer.concat([Buffer.alloc(INT64_BYTES), Buffer.from(setup.fillerBase64, 'base64')]);
  // Only one send is under way at a time, which is how kafkajs keeps order, so each can reuse the values.
  const values = Array.from({ length: sendRecordsMax }, () => Buffer.from(template));
  const toMessage = (sequence: number, value: Buffer): Message => {
    value.writeBigUInt64BE(BigInt(sequence));
    return { key: keys[sequence % keys.length]!, value };
  };
  const producer = kafka.producer({ idempotent: true, maxInFlightRequests: 1 });
  await producer.connect();

  async function answer(order: ProduceOrder): Promise<Produced> {
    const { firstSequence, recordCountMax, durationMs, recordsPerSecond, unreadRecordsMax } = order;
    const startMs = performance.now();
    const elapsedMs = () => performance.now() - startMs;
    const dueMs = (index: number) => (index * 1000) / recordsPerSecond;
    const latenciesUs: number[] = [];
    let recordCount = 0;
    while (recordCount < recordCountMax && elapsedMs() < durationMs) {
      const first = firstSequence + recordCount;
      let end = Math.min(recordCountMax, recordCount + sendRecordsMax);
      if (recordsPerSecond > 0) {
        const sendAtMs = dueMs(recordCount) + lingerMs;
        if (elapsedMs() < sendAtMs) await sleep(sendAtMs - elapsedMs());
        end = Math.min(end, Math.floor((elapsedMs() * recordsPerSecond) / 1000) + 1);
      } else if (first - progress.read() > unreadRecordsMax) {
        await sleep(1);
        continue;
      }
      const messages = values.slice(0, end - recordCount).map((value, index) => toMessage(first + index, value));
      await producer.send({ topic, messages, acks: -1 });
      if (recordsPerSecond > 0) {
        const nowMs = elapsedMs();
        for (let index = recordCount; index < end; index++) latenciesUs.push(Math.round((nowMs - dueMs(index)) * 1000));
      }
      recordCount = end;
    }
    return { recordCount, seconds: elapsedMs() / 1000, latenciesUs };
  }
  return { answer, close: () => producer.disconnect() };
}

async function openReader(kafka: Kafka, topic: string, { settings }: Setup, progress: Progress): Promise<Client> {
  const checksums = new Map<string, number>();
  let recordCount = 0;
  const consumer = kafka.consumer({ ...settings, groupId: topic });
  consumer.on(consumer.events.CRASH, ({ payload }) => {
    if (payload.restart) return;
    console.error(payload.error);
    process.exit(1);
  });
  const joined = new Promise((resolve) => consumer.on(consumer.events.GROUP_JOIN, resolve));
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    // Its default commits after every batch of every partition. The other two commit every five seconds.
    autoCommitInterval: 5000,
    async eachBatch({ batch }) {
      for (const { key, value } of batch.messages) {
        const name = String(key);
        checksums.set(name, crc32(value ?? '', checksums.get(name)));
      }
      recordCount += batch.messages.length;
      progress.write(recordCount);
    },
  });
  await joined;
  return {
    answer: () => ({ recordCount, checksums: Object.fromEntries(checksums) }),
    close: () => consumer.disconnect(),
  };
}

async function openAll(setup: Setup): Promise<Map<string, Client>> {
  const open = setup.role === 'producer' ? openWriter : openReader;
  const logCreator = () => (entry: object) => console.error(JSON.stringify(entry));
  const opening = setup.topics.map(async ({ name, bootstrapServers, progressFile }) => {
    const kafka = new Kafka({ brokers: bootstrapServers.split(','), logLevel: logLevel.WARN, logCreator });
    return [name, await open(kafka, name, setup, new Progress(progressFile))] as const;
  });
  return new Map(await Promise.all(opening));
}

let clients: Map<string, Client> | undefined;
for await (const line of createInterface({ input: process.stdin })) {
  if (clients === undefined) {
    clients = await openAll(JSON.parse(line) as Setup);
    console.log('{}');
  } else {
    const order = JSON.parse(line) as ProduceOrder | ReportOrder;
    console.log(JSON.stringify(await clients.get(order.topic)!.answer(order)));
  }
}
await Promise.all([...(clients?.values() ?? [])].map((client) => client.close()));
