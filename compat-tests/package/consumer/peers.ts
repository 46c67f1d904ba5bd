// Compiled as an ES module and as CommonJS.
import { Kafka } from 'kafkajs';
import { NotRetriableError, withRetries } from 'quorate/kafkajs';
import { QuorateContainer, type StartedQuorateContainer } from 'quorate/testcontainers';
import { GenericContainer } from 'testcontainers';

const container = new QuorateContainer('quorate').withSettings({ 'num.partitions': 3 }).withNetworkAliases('broker');

export async function addresses(): Promise<string[]> {
  // @ts-expect-error The container chooses its listeners.
  container.withSettings({ listeners: ':9093' });
  const started: StartedQuorateContainer = await container.start();
  return started.getBootstrapServers();
}

const consumer: Parameters<typeof withRetries>[0] = new Kafka({ brokers: [] }).consumer({ groupId: 'group' });

console.log(container instanceof GenericContainer && 'run' in consumer && new NotRetriableError('no') instanceof Error);
