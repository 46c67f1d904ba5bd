import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { readConfigFile } from './file.js';
import { defaultSettings, resolveSettings, SettingError } from './settings.js';

async function load(content: string | Buffer) {
  const directory = await mkdtemp(join(tmpdir(), 'config-'));
  onTestFinished(() => rm(directory, { recursive: true }));
  await writeFile(join(directory, 'q.yaml'), content);
  return resolveSettings({ file: await readConfigFile(join(directory, 'q.yaml')) });
}

const example = (name: string) => readConfigFile(fileURLToPath(new URL(`../../config/${name}`, import.meta.url)));

test.each([
  'log.retention.ms: 1h\nnum.partitions: 6\n',
  'log:\n  retention:\n    ms: 1h\nnum:\n  partitions: 6',
  '\uFEFF# saved on Windows\r\nlog:\r\n  retention.hours: 1\r\nnum.partitions: "6"\r\n',
  '# carriage returns only\rlog.retention.ms: 1h\rnum.partitions: 6\r',
  'log:\n\u00a0\u00a0retention.ms:\u00a01h\nnum.partitions: 6',
  '{"log.retention.ms": 3600000, "num.partitions": 6, "admin.token": null}',
])('reads %j', async (content) => {
  expect(await load(content)).toEqual(defaultSettings({ 'log.retention.ms': 3_600_000, 'num.partitions': 6 }));
});

test('an empty file sets nothing', async () => {
  expect(await load('# nothing yet\n')).toEqual(defaultSettings());
});

test('values that YAML would take for numbers stay as written', async () => {
  const settings = await load('admin.token: 007\nbroker.rack: 1e3\nlog.roll.ms: 9223372036854775807');
  expect(settings).toMatchObject({ 'admin.token': '007', 'broker.rack': '1e3', 'log.roll.ms': 2 ** 63 });
});

test.each<[string | Buffer, string]>([
  ['num.partitions=6\ncluster.secret=hunter2', 'of the form "key: value"'],
  ['```yaml\ncores: 1\n```', 'the page that it was copied from'],
  ['cores: 1\ncores: 1', 'line 2 is not valid YAML (duplicate key)'],
  ['node.id: 1\nnode:\n  id: 2', '"node.id" is set twice'],
  ['cluster.secret: "hunter2', 'not valid YAML'],
  ['cluster.secret: !hunter2', 'not valid YAML'],
  ['cluster.secret: *hunter2', 'in quotes'],
  ['cluster.secret: [hunter2]', 'cannot be a list'],
  ['listeners:\n  - host: a', 'must be a plain value'],
  ['a: &a\n  b: *a', 'nested more than 8 deep'],
  ['['.repeat(60_000), 'nested more than 8 deep'],
  ['#'.repeat(70_000), 'larger than the limit of 64KiB'],
  [Buffer.from('\uFEFFcores: 1', 'utf16le'), 'save it as UTF-8'],
])('a bad file is refused without showing its secrets (%#)', async (content, message) => {
  const error = await load(content).catch((thrown: Error) => thrown);
  expect(error).toBeInstanceOf(SettingError);
  expect((error as Error).message).toContain(message);
  expect((error as Error).message).not.toContain('hunter2');
});

test('a missing file is refused by name', async () => {
  await expect(example('absent.yaml')).rejects.toThrow(/absent\.yaml: ENOENT/);
});

test('the examples load as their comments say', async () => {
  expect(resolveSettings({ file: await example('single-node.yaml') })).toMatchObject({
    'num.partitions': 3,
    'etcd.endpoints': [],
  });
  const clustered = resolveSettings({
    file: await example('three-zones.yaml'),
    environment: { QUORATE_CLUSTER_SECRET: 'secret' },
    flags: {
      'node.id': 1,
      'broker.rack': 'zone-a',
      'advertised.listeners': '10.0.1.10:9092',
      'advertised.peer.listener': '10.0.1.10:9192',
    },
  });
  expect(clustered['etcd.endpoints']).toHaveLength(3);
});
