import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, test, vi } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { createProgram } from './program.js';

function quorate(...args: string[]) {
  const main = fileURLToPath(new URL('main.ts', import.meta.url));
  const { status, stdout, stderr } = spawnSync(process.execPath, ['--import', 'tsx', main, ...args], {
    encoding: 'utf8',
    timeout: 30_000,
  });
  return { status, stdout, stderr };
}

test('every flag reaches its setting', async () => {
  const start = vi.fn();
  const line = `start --config q.yaml --data-dir d --listen a:1 --listen b:2 --advertise c:3 --http h:4 --cores 1
    --allow-anonymous --etcd e:5,f:6 --node-id 7 --zone z --peer p:8 --advertise-peer q:9 --set admin.token=a=b`;
  await createProgram(start).parseAsync(line.split(/\s+/), { from: 'user' });
  expect(start).toHaveBeenCalledWith({
    configPath: 'q.yaml',
    flags: {
      'data.dir': 'd',
      listeners: ['a:1', 'b:2'],
      'advertised.listeners': ['c:3'],
      'http.listener': 'h:4',
      cores: '1',
      'allow.anonymous': true,
      'etcd.endpoints': ['e:5,f:6'],
      'node.id': '7',
      'broker.rack': 'z',
      'peer.listener': 'p:8',
      'advertised.peer.listener': 'q:9',
      'admin.token': 'a=b',
    },
  });
});

test('--version and --help succeed', () => {
  expect(quorate('--version')).toEqual({ status: 0, stdout: `${manifest.version}\n`, stderr: '' });
  expect(quorate('start', '--help')).toMatchObject({ status: 0, stdout: expect.stringContaining('--data-dir') });
});

test.each([
  ['start --set num.partitions=many', 'num.partitions cannot be "many"; allowed: a whole number from 1 to 2147483647'],
  ['start --set num.partitions', '--set needs KEY=VALUE, as in --set num.partitions=6'],
  ['start --zone a --set broker.rack=b', 'broker.rack is given both by --set and by its own flag'],
  ['start --lisen a:1', "unknown option '--lisen' (Did you mean --listen?)"],
])('%s exits with 2 and one line', (line, message) => {
  expect(quorate(...line.split(' '))).toEqual({ status: 2, stdout: '', stderr: `quorate: ${message}\n` });
});

test.each([
  ["user create ann --pass=it's=secret", /^unknown option '--pass'; there are .*--password-stdin/],
  ['user create ann -psecret', /^unknown option '-p'; there are /],
  ['topic create orders --replication-factor 3', /; there are .*--replicas <count>/],
  ['--url http://a topic list', /; flags go after the whole command/],
  ['group describe billing', /; there are list, lag, reset/],
  ['topic produce orders hello', /; produce is to store each line of standard input/],
  ['topic create orders --config sasl.password=secret', /^--config takes a node's YAML file; .* --set/],
  ['topic consume orders --from beginning', /allowed: earliest, latest or an offset/],
])('%s is answered in one line with what would work', (line, pattern) => {
  const { status, stderr } = quorate(...line.split(' '));
  expect([status, stderr.split('\n').length, stderr.includes('secret')]).toEqual([2, 2, false]);
  expect(stderr.replace('quorate: ', '')).toMatch(pattern);
});
