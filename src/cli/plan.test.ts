import { afterEach, expect, test, vi } from 'vitest';
import type { Capacity } from './capacity.js';
import { createProgram } from './program.js';

const LOAD = '--rate 1M --record-size 1KB --peak 3x --peak-duration 15m --partition-rate 40MB/s --headroom 50%';

afterEach(() => void vi.restoreAllMocks());

async function printed(flags: string | string[]): Promise<string> {
  let text = '';
  vi.spyOn(process.stdout, 'write').mockImplementation((chunk, done) => {
    text += String(chunk);
    (done as unknown as () => void)();
    return true;
  });
  await createProgram(vi.fn()).parseAsync(['plan', ...(Array.isArray(flags) ? flags : flags.split(' '))], {
    from: 'user',
  });
  return text;
}

async function planned(flags: string, ...more: string[]): Promise<Capacity> {
  return JSON.parse(await printed([...flags.split(' '), ...more, '--json'])) as Capacity;
}

test('a million records of 1 KB a second, with a peak of three times that', async () => {
  expect(await planned(LOAD)).toMatchObject({
    bytesPerDay: 86.4e12,
    replicatedBytesPerDay: 259.2e12,
    diskBytes: 259.2e12,
    backlogBytes: 1.8e12,
    drainBytesPerSecond: 1.5e9,
    catchUpSeconds: 3600,
    partitions: 75,
    partitionsWithHeadroom: 113,
    brokersForThroughput: 68,
    brokersForDisk: 50,
    brokers: 69,
  });
  const text = await printed(LOAD);
  for (const figure of [
    '86.4 TB',
    '259.2 TB with 3 replicas',
    '1.8 TB',
    '1h at 1.5 GB/s',
    '75 at 40 MB/s',
    '113 with 50%',
  ])
    expect(text).toContain(figure);
});

test.each([
  ['1.5GB/s', 3600],
  ['2 GB/s', 1800],
  ['1GB/s', null],
  ['500MB/s', null],
])('consumers that read %s catch up in %s s', async (rate, catchUpSeconds) => {
  expect(await planned(LOAD, '--drain-rate', rate)).toMatchObject({ catchUpSeconds });
});

test('a small load needs a broker for each replica, and rounding error adds no partition', async () => {
  expect(await planned('--rate 10 --record-size 100')).toMatchObject({ partitions: 1, brokers: 3, catchUpSeconds: 0 });
  expect(await planned('--rate 10 --record-size 100 --replicas 1')).toMatchObject({ brokers: 1 });
  expect(await planned('--rate 100k --record-size 1KB --peak 1.1 --partition-rate 10MB/s')).toMatchObject({
    partitions: 11,
  });
});

test.each(['1000000', '1,000,000', '1_000_000', '1e6', '1000k', '1M/s', '1 million'])('a rate of %s', async (rate) => {
  expect(await planned('--record-size 1', '--rate', rate)).toMatchObject({ bytesPerSecond: 1e6 });
});

test.each([
  ['--rate', '0'],
  ['--rate', '1.000'],
  ['--rate', '1,000'],
  ['--peak', '0.5x'],
  ['--headroom', '0.5'],
  ['--partition-rate', '40Mb/s'],
])('%s %s is refused', async (flag, value) => {
  await expect(planned(LOAD, flag, value)).rejects.toThrow(`${flag} cannot be "${value}"; allowed: `);
});

test('placeholders are named as such, until they are given', async () => {
  expect(await printed(LOAD)).toContain('--broker-rate, --broker-disk: placeholders, not measurements');
  expect(await printed(`${LOAD} --broker-rate 200MB/s --broker-disk 8TB`)).not.toContain('placeholders');
  expect(await planned(LOAD, '--broker-disk', '1TB')).toMatchObject({ assumed: ['--broker-rate'] });
});
