// A kafkajs consumer with retries, in a process of its own. It leaves its group at SIGTERM.
import { Kafka, logLevel } from 'kafkajs';
import { withRetries } from '../../../src/kafkajs/index.js';
import { handle, plan } from './handler.js';

const kafka = new Kafka({ brokers: plan.brokers, logLevel: logLevel.NOTHING, retry: { maxRetryTime: 1000 } });
const timing = { sessionTimeout: 3000, rebalanceTimeout: 5000, heartbeatInterval: 200, maxWaitTimeInMs: 100 };
const consumer = withRetries(kafka.consumer({ groupId: plan.group, ...timing }), { url: plan.urls });
consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || process.exit(1));
process.once('SIGTERM', () => void consumer.disconnect().finally(() => process.exit()));

await consumer.connect();
await consumer.subscribe({ topic: plan.topic, fromBeginning: true });
await consumer.run({
  partitionsConsumedConcurrently: 2,
  eachMessage: ({ partition, message }) =>
    handle({ partition, offset: Number(message.offset), key: String(message.key), value: String(message.value) }),
});
