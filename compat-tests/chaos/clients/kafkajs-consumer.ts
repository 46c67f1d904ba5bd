// A group member in a process of its own: `BROKERS TOPIC GROUP`. consumers.ts describes its input and output.
import { createInterface } from 'node:readline';
import { Kafka, logLevel } from 'kafkajs';
import type { ConsumerEvent, Death } from './consumers.js';

const [brokers = '', topic = '', groupId = ''] = process.argv.slice(2);
const kafka = new Kafka({ clientId: groupId, brokers: brokers.split(','), logLevel: logLevel.NOTHING });
const consumer = kafka.consumer({
  groupId,
  sessionTimeout: 6000,
  rebalanceTimeout: 10_000,
  heartbeatInterval: 500,
  maxWaitTimeInMs: 200,
  minBytes: 65_536,
});
let death: Death | undefined;

function emit(event: ConsumerEvent): Promise<unknown> {
  return new Promise((resolve) => process.stdout.write(`${JSON.stringify(event)}\n`, resolve));
}

async function dieIfDue(moment: Death, partition: number, offset: number): Promise<void> {
  if (death !== moment) return;
  await emit({ event: 'dying', partition, offset });
  process.kill(process.pid, 'SIGKILL');
}

createInterface({ input: process.stdin })
  .on('line', (line) => (death = JSON.parse(line) as Death))
  .on('close', () => void consumer.disconnect());
consumer.on(consumer.events.CRASH, ({ payload }) => {
  console.error(`${groupId} crashed: ${String(payload.error)}`);
  if (!payload.restart) process.exit(1);
});
await consumer.connect();
await consumer.subscribe({ topic, fromBeginning: true });
await consumer.run({
  // kafkajs commits once this has returned.
  async eachBatch({ batch: { partition, messages } }) {
    for (const message of messages) {
      const offset = Number(message.offset);
      await dieIfDue('before-effect', partition, offset);
      const clockMs = Number(process.hrtime.bigint()) / 1e6;
      await emit({ event: 'worked', partition, offset, value: message.value?.toString('latin1') ?? '', clockMs });
      await dieIfDue('after-effect', partition, offset);
    }
  },
});
