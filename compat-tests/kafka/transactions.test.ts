import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { QUICK_START_FLAGS } from '../../scripts/cluster/kafka.js';
import { runCommand } from '../../scripts/tools/command.js';
import { ensureJava } from '../../scripts/tools/java.js';
import { ensureKafka } from '../../scripts/tools/kafka.js';
import { startLibrdkafkaConsumer } from '../support/clients/librdkafka.js';
import { QUICK_GROUPS, uniqueName, useDeployment } from '../support/deployment.js';
import { expectAtomicThroughKills, spawnTransactionRun } from '../support/transaction-run.js';
import { readCommitted, Transactor } from '../support/transactor.js';
import { batchOf } from '../support/values.js';

const PROGRAM = fileURLToPath(new URL('RunTransactions.java', import.meta.url));

const deployment = useDeployment(3, { settings: QUICK_GROUPS });

async function java(...args: string[]) {
  return { ...(await ensureJava()), args: [...QUICK_START_FLAGS, '-cp', await ensureKafka(), ...args] };
}

test('the Java clients use version 2, and their transactions are atomic through kills', async () => {
  const { command, args, env } = await java(PROGRAM, deployment.addresses.join(','));
  let transactionalId = '';
  const start = (topic: string) => spawnTransactionRun([command, ...args, (transactionalId = topic)], env);
  await expectAtomicThroughKills(deployment, start, startLibrdkafkaConsumer);
  // Only version 2 raises the epoch with every transaction.
  expect((await Transactor.start(deployment.probe, 1, transactionalId)).producerEpoch).toBeGreaterThan(50);
});

test('kafka-transactions lists, describes and aborts', async () => {
  const { probe, addresses } = deployment;
  const tool = async (...words: string[]): Promise<string> => {
    const { command, args, env } = await java(
      'org.apache.kafka.tools.TransactionsCommand',
      '--bootstrap-server',
      addresses[0]!,
      ...words,
    );
    return runCommand(command, args, env);
  };
  const to = await probe.createTopic(uniqueName('stuck'));
  const producer = await Transactor.start(probe, 1);
  await producer.write(to, 'stuck');
  await probe.append(to, batchOf(['behind']));

  expect(await tool('list')).toMatch(new RegExp(`${producer.transactionalId}\\s.*Ongoing`));
  expect(await tool('describe', '--transactional-id', producer.transactionalId)).toContain(`${to.topic}-0`);
  await tool('abort', '--topic', to.topic, '--partition', '0', '--start-offset', '0');
  expect(await readCommitted(probe, to)).toEqual(['behind']);
});
