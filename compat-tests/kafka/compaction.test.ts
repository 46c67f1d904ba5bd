import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { QUICK_START_FLAGS } from '../../scripts/cluster/kafka.js';
import { ensureJava } from '../../scripts/tools/java.js';
import { ensureKafka } from '../../scripts/tools/kafka.js';
import { loadCodecs } from '../../wire/compression/index.js';
import { BRISK_CLEANER, EAGER, fillWithHoles } from '../support/compaction.js';
import { QUICK_GROUPS, useDeployment } from '../support/deployment.js';

const deployment = useDeployment(1, { settings: { ...BRISK_CLEANER, ...QUICK_GROUPS } });

test.each([1, 1 << 20])('the Java consumer reads a compacted log of every codec, %i bytes at a time', async (bytes) => {
  await loadCodecs();
  const to = await deployment.probe.createTopic(`holes-${bytes}`, 1, EAGER);
  const left = await fillWithHoles(deployment.probe, to);
  const java = await ensureJava();
  const args = [
    ...QUICK_START_FLAGS,
    ...['-cp', await ensureKafka(), 'org.apache.kafka.tools.consumer.ConsoleConsumer'],
    ...['--bootstrap-server', deployment.addresses.join(), '--topic', to.topic, '--partition', '0'],
    ...['--offset', 'earliest', '--max-messages', String(left.length)],
    ...['--command-property', `max.partition.fetch.bytes=${bytes}`],
  ];
  const { stdout } = await promisify(execFile)(java.command, args, {
    env: { ...process.env, ...java.env },
    timeout: 120_000,
  });
  const values = left.map((entry) => entry.split('=')[1] ?? 'null');
  expect(stdout.trim().split('\n').slice(-left.length)).toEqual(values);
});
