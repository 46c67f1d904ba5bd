import { expect, test } from 'vitest';
import { loadCodecs } from '../../wire/compression/index.js';
import { BRISK_CLEANER, EAGER, fillWithHoles } from '../support/compaction.js';
import { QUICK_GROUPS, useDeployment } from '../support/deployment.js';
import { runJava, toolWords } from './java.js';

const deployment = useDeployment(1, { settings: { ...BRISK_CLEANER, ...QUICK_GROUPS } });

test.each([1, 1 << 20])('the Java consumer reads a compacted log of every codec, %i bytes at a time', async (bytes) => {
  await loadCodecs();
  const to = await deployment.probe.createTopic(`holes-${bytes}`, 1, EAGER);
  const left = await fillWithHoles(deployment.probe, to);
  const stdout = await runJava(
    ...toolWords('consumer.ConsoleConsumer', deployment.addresses),
    ...['--topic', to.topic, '--partition', '0', '--offset', 'earliest', '--max-messages', String(left.length)],
    ...['--command-property', `max.partition.fetch.bytes=${bytes}`, '--timeout-ms', '120000'],
  );
  const values = left.map((entry) => entry.split('=')[1] ?? 'null');
  expect(stdout.trim().split('\n').slice(-left.length)).toEqual(values);
});
