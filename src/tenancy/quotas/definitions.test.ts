import { expect, test } from 'vitest';
import { parseQuota, parseQuotaName, QUOTAS } from './definitions.js';

test.each([
  ['produce.bytes', '5MB/s', 5e6, '5MB/s'],
  ['produce.bytes', '1.5 MiB / sec', 1.5 * 2 ** 20, '1.57MB/s'],
  ['fetch.bytes', '64KiB', 65_536, '64KiB/s'],
  ['fetch.bytes', 1500, 1500, '1.5KB/s'],
  ['produce.records', '10_000/s', 10_000, '10000/s'],
  ['request.time', '12.5%', 125, '125ms/s'],
  ['request.time', '2s/s', 2000, '2000ms/s'],
  ['storage.bytes', '1gb', 1e9, '1GB'],
  ['storage.bytes', '0', 0, '0B'],
  ['partitions', ' 100 ', 100, '100'],
  ['burst', '5s', 5000, '5s'],
  ['weight', '10', 10, '10'],
  ['priority', 'Low', 1, 'low'],
  ['priority', 3, 3, 'high'],
] as const)('%s=%s', (name, text, value, shown) => {
  expect(parseQuota(name, text)).toBe(value);
  expect(QUOTAS[name].display(value)).toBe(shown);
});

test.each([
  ['produce.bytes', ['0', '-1', '5M/s', '5Mb/s', '5Mbps', '5MB/min', '', 0.5, NaN, Infinity]],
  ['storage.bytes', ['1GB/s', '1001TB', '1,5GB']],
  ['partitions', ['1.5', '1e3', '10MB']],
  ['request.time', ['0%', '%', '-5%']],
  ['burst', ['0', '2m']],
  ['weight', ['0', '1001', '1.5']],
  ['priority', ['0', '4', 'urgent', '']],
] as const)('%s says what it allows', (name, texts) => {
  for (const text of texts) expect(() => parseQuota(name, text), String(text)).toThrow(`${name} cannot be`);
});

test('a wrong name gets the right one suggested', () => {
  expect(() => parseQuotaName('produce.byte')).toThrow('did you mean produce.bytes?');
  expect(() => parseQuotaName('consumer_byte_rate')).toThrow('did you mean fetch.bytes?');
  expect(() => parseQuotaName('__proto__')).toThrow('the quotas are produce.bytes, ');
});
