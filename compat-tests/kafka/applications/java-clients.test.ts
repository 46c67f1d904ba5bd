import { expect, test } from 'vitest';
import { batchCompression, batchProducerId } from '../../../wire/batch.js';
import { CODECS } from '../../support/clients/client.js';
import { useDeployment } from '../../support/deployment.js';
import { range } from '../../support/values.js';
import { spawnJava } from '../java.js';
import { supervised } from './process.js';

const RECORD_COUNT = 1500;

const deployment = useDeployment(3, { settings: { 'num.partitions': 3 } });

test('the Java producer and consumer, on their defaults, create topics and pass records in every codec', async () => {
  const { addresses, probe } = deployment;
  const program = supervised(
    await spawnJava(['RoundTrip', addresses.join(), 'readers', String(RECORD_COUNT), ...CODECS]),
  );
  expect(await program.exited).toMatchObject({ code: 0 });
  const printed = (start: string) => program.lines.filter((line) => line.startsWith(start));

  for (const [compression, codec] of CODECS.entries()) {
    const places = printed(`sent ${codec}/`).map((line) => line.slice('sent '.length));
    const wanted = range(RECORD_COUNT).map(
      (number) =>
        `read ${places[number]} key${number % 50} ${number} ${number % 10 === 9 ? null : 'v'.repeat(number % 300)}`,
    );
    expect(printed(`read ${codec}/`)).toHaveLength(RECORD_COUNT);
    for (const of of await probe.partitionsOf(codec)) {
      const start = `read ${codec}/${of.partition}/`;
      expect(printed(start)).toEqual(wanted.filter((line) => line.startsWith(start)));
      expect(await probe.committedOffset('readers', of)).toBe(printed(start).length);
      const batches = await probe.readBatches(of);
      expect(new Set(batches.map((batch) => batchCompression(batch, 0)))).toEqual(new Set([compression]));
      expect(
        batches.filter((batch) => batchProducerId(batch, 0) < 0),
        'batches that are not idempotent',
      ).toEqual([]);
    }
  }
});
