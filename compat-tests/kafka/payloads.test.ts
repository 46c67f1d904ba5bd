import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { waitFor } from '../../scripts/cluster/index.js';
import { DirectoryStore } from '../../src/objects/directory-store.js';
import { useDeployment } from '../support/deployment.js';
import { scrape } from '../support/metrics.js';
import { payloadKeysOf } from '../support/payloads.js';
import { batchOf, first } from '../support/values.js';
import { runJava, toolWords } from './java.js';

const deployment = useDeployment(1);

test('the Java consumer waits for a damaged payload, and skips nothing', async () => {
  const { probe } = deployment;
  const node = deployment.node(0);
  const to = await probe.createTopic('damaged');
  const values = ['before', 'x'.repeat(8_000_000), 'after'];
  await probe.append(to, ...values.map((value) => batchOf([value])));
  const objects = join(node.dataDir, 'objects');
  const path = join(objects, first(await payloadKeysOf(new DirectoryStore(objects), probe, to.topic)));
  const sound = await readFile(path);
  await writeFile(path, Buffer.alloc(sound.length, 'y'));

  const reading = runJava(
    ...toolWords('consumer.ConsoleConsumer', deployment.addresses),
    ...[
      '--topic',
      to.topic,
      '--partition',
      '0',
      '--offset',
      'earliest',
      '--max-messages',
      '3',
      '--timeout-ms',
      '150000',
    ],
  );
  reading.catch(() => undefined);
  const hasBeenRefused = async () =>
    [...(await scrape(node))].some(([series, count]) => /^quorate_refusals_total.*storage/i.test(series) && count > 1);
  await waitFor('the consumer to ask again after an error', hasBeenRefused, 120_000);
  await writeFile(path, sound);

  const brief = (text: string) => `${text.slice(0, 6)} ${text.length}`;
  expect((await reading).trim().split('\n').slice(-3).map(brief)).toEqual(values.map(brief));
});
