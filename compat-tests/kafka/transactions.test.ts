import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { startLibrdkafkaConsumer } from '../support/clients/librdkafka.js';
import { QUICK_GROUPS, uniqueName, useDeployment } from '../support/deployment.js';
import { expectAtomicThroughKills, spawnTransactionRun } from '../support/transaction-run.js';
import { readCommitted, Transactor } from '../support/transactor.js';
import { batchOf } from '../support/values.js';
import { javaCommand, runJava, toolWords } from './java.js';

const PROGRAM = fileURLToPath(new URL('RunTransactions.java', import.meta.url));

const deployment = useDeployment(3, { settings: QUICK_GROUPS });

// First, because leaders return to their nodes for some seconds after the kills.
test('kafka-transactions lists, describes and aborts', async () => {
  const { probe, addresses } = deployment;
  const tool = (...words: string[]) => runJava(...toolWords('TransactionsCommand', addresses), ...words);
  const to = await probe.createTopic(uniqueName('stuck'));
  const producer = await Transactor.start(probe, 1);
  await producer.write(to, 'stuck');
  await probe.append(to, batchOf(['behind']));

  expect(await tool('list')).toMatch(new RegExp(`${producer.transactionalId}\\s.*Ongoing`));
  expect(await tool('describe', '--transactional-id', producer.transactionalId)).toContain(`${to.topic}-0`);
  await tool('abort', '--topic', to.topic, '--partition', '0', '--start-offset', '0');
  expect(await readCommitted(probe, to)).toEqual(['behind']);
});

test('the Java clients use version 2, and their transactions are atomic through kills', async () => {
  const { command, args, env } = await javaCommand([PROGRAM, deployment.addresses.join(',')]);
  let transactionalId = '';
  const start = (topic: string) => spawnTransactionRun([command, ...args, (transactionalId = topic)], env);
  await expectAtomicThroughKills(deployment, start, startLibrdkafkaConsumer);
  // Only version 2 raises the epoch with every transaction.
  expect((await Transactor.start(deployment.probe, 1, transactionalId)).producerEpoch).toBeGreaterThan(50);
});
