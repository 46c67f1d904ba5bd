// Kafka's Java consumer and its consumer-groups tool, with the consumer protocol.
import { expect, onTestFinished, test } from 'vitest';
import { waitFor } from '../../scripts/cluster/index.js';
import type { ConsumedMessage, GroupConsumer, Subscription } from '../support/clients/client.js';
import { evenlyShared, sharingSteps, textsOf } from '../support/clients/sharing.js';
import { QUICK_GROUPS, STEADY_LEADERS, useDeployment } from '../support/deployment.js';
import { runJava, spawnJava, toolWords } from './java.js';

const deployment = useDeployment(3, { settings: { ...QUICK_GROUPS, ...STEADY_LEADERS } });
const { subscribe, deliver, committedAll } = sharingSteps(deployment);

/** A line of VerifiableConsumer's output. */
type Report =
  | { name: 'partitions_assigned' | 'partitions_revoked'; partitions: { partition: number }[] }
  | { name: 'record_data'; value: string; partition: number; offset: number; timestamp: number };

function groupsTool(...args: string[]): Promise<string> {
  return runJava(...toolWords('consumer.group.ConsumerGroupCommand', deployment.addresses), ...args);
}

async function javaConsumer({ topic, groupId }: Subscription, protocol: string): Promise<GroupConsumer> {
  const owned = new Set<number>();
  const messages: ConsumedMessage[] = [];
  const onLine = (line: string): void => {
    if (!line.startsWith('{')) return;
    const report = JSON.parse(line) as Report;
    if (report.name === 'partitions_assigned') for (const { partition } of report.partitions) owned.add(partition);
    if (report.name === 'partitions_revoked') for (const { partition } of report.partitions) owned.delete(partition);
    if (report.name !== 'record_data') return;
    messages.push({ ...report, key: '', value: Buffer.from(report.value), headers: [], timestampMs: report.timestamp });
  };
  const args = ['--topic', topic, '--group-id', groupId, '--group-protocol', protocol, '--verbose'];
  const child = await spawnJava([...toolWords('VerifiableConsumer', deployment.addresses), ...args], { onLine });
  onTestFinished(() => child.signal('SIGKILL'));
  return {
    messages,
    fatalErrors: [],
    async stop() {
      await child.end('SIGTERM');
    },
    get assignment() {
      return [...owned];
    },
  };
}

test('Java consumers upgrade their group and outlive its coordinator, and the tool shows and deletes it', async () => {
  const subscription = await subscribe();
  const { topic, groupId } = subscription;
  const classic = await javaConsumer(subscription, 'classic');
  const sent = await deliver(subscription, 'classic', classic);
  const first = await javaConsumer(subscription, 'consumer');
  await evenlyShared(classic, first);
  sent.push(...(await deliver(subscription, 'mixed', classic, first)));
  await committedAll(subscription, 2);
  await classic.stop();
  const second = await javaConsumer(subscription, 'consumer');
  await evenlyShared(first, second);
  expect(await groupsTool('--describe', '--group', groupId, '--state')).toMatch(/uniform\s+Stable\s+2/);
  expect(await groupsTool('--list', '--type', 'consumer')).toContain(groupId);

  const coordinator = deployment.node((await deployment.probe.coordinator(groupId)).nodeId);
  await coordinator.kill();
  sent.push(...(await deliver(subscription, 'after', first, second)));
  await committedAll(subscription, 3);
  expect(textsOf(classic, first, second).sort()).toEqual(sent.sort());
  await coordinator.restart();

  await Promise.all([first.stop(), second.stop()]);
  await waitFor('an empty group', async () => (await groupsTool('--list', '--state', 'Empty')).includes(groupId));
  await groupsTool('--delete-offsets', '--group', groupId, '--topic', `${topic}:0`);
  const offsets = await groupsTool('--describe', '--group', groupId);
  expect(Array.from(offsets.matchAll(/ (\d) +3 +3 +0 /g), ([, index]) => Number(index)).sort((a, b) => a - b)).toEqual([
    1, 2, 3,
  ]);
  expect(await groupsTool('--delete', '--group', groupId)).toContain('was successful');
});
