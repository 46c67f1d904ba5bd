import { type Admin, type ConsumerConfig, Kafka, logLevel, type Producer, type ProducerConfig } from 'kafkajs';
import { onTestFinished } from 'vitest';
import {
  CODECS,
  type Codec,
  type ConsumedMessage,
  type GroupConsumer,
  type Message,
  type Subscription,
} from './client.js';

const RECORDS_PER_SEND = 1000;

/** A kafkajs consumer hears of a rebalance, and can stop, only between fetches, which by default last five seconds. */
export const BRISK_KAFKAJS = { maxWaitTimeInMs: 100, heartbeatInterval: 200 };

function kafkajs(addresses: readonly string[]): Kafka {
  return new Kafka({ brokers: [...addresses], logLevel: logLevel.NOTHING });
}

async function connected<Client extends Admin | Producer>(client: Client): Promise<Client> {
  onTestFinished(() => client.disconnect());
  await client.connect();
  return client;
}

export function kafkajsAdmin(addresses: readonly string[]): Promise<Admin> {
  return connected(kafkajs(addresses).admin());
}

export function kafkajsProducer(addresses: readonly string[], config?: ProducerConfig): Promise<Producer> {
  return connected(kafkajs(addresses).producer(config));
}

export async function produceWithKafkajs(
  addresses: readonly string[],
  topic: string,
  codec: Codec,
  messages: readonly Message[],
): Promise<void> {
  const producer = await kafkajsProducer(addresses);
  for (let start = 0; start < messages.length; start += RECORDS_PER_SEND) {
    await producer.send({
      topic,
      compression: CODECS.indexOf(codec),
      messages: messages.slice(start, start + RECORDS_PER_SEND).map(({ key, value, headers, timestampMs }) => ({
        key,
        value,
        headers: Object.fromEntries(headers),
        timestamp: String(timestampMs),
      })),
    });
  }
}

export async function startKafkajsConsumer(
  { addresses, topic, groupId }: Subscription,
  config: Partial<ConsumerConfig> = {},
): Promise<GroupConsumer> {
  const consumer = kafkajs(addresses).consumer({ groupId, ...config });
  const member = {
    messages: [] as ConsumedMessage[],
    assignment: [] as number[],
    fatalErrors: [] as string[],
    stop: () => consumer.disconnect(),
  };
  onTestFinished(member.stop);
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
    member.assignment = (payload.memberAssignment[topic] ?? []).toSorted((a, b) => a - b);
  });
  consumer.on(consumer.events.CRASH, ({ payload }) => {
    if (!payload.restart) member.fatalErrors.push(String(payload.error));
  });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    async eachBatch({ batch }) {
      for (const { key, value, headers = {}, timestamp, offset } of batch.messages) {
        member.messages.push({
          key: key?.toString() ?? '',
          value,
          headers: Object.entries(headers).map(([name, header]) => [name, String(header)]),
          timestampMs: Number(timestamp),
          partition: batch.partition,
          offset: Number(offset),
        });
      }
    },
  });
  return member;
}
