import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { serve } from './serve.js';

const never = new Promise<never>(() => {});

function run(outcomes: { ready?: Promise<void>; failed?: Promise<Error> }, signalled: Promise<NodeJS.Signals>) {
  const lines: { msg: string }[] = [];
  const logger = pino({}, { write: (line) => void lines.push(JSON.parse(line) as { msg: string }) });
  const broker = {
    nodeId: 0,
    clusterId: 'c',
    listeners: [{ scheme: 'plaintext' as const, host: '::1', port: 1 }],
    http: { host: '127.0.0.1', port: 2 },
    ready: never,
    failed: never,
    stop: vi.fn(() => Promise.resolve()),
    ...outcomes,
  };
  return {
    broker,
    lines,
    messages: () => lines.map(({ msg }) => msg),
    done: serve(Promise.resolve(broker), signalled, logger),
  };
}

test('a broker is announced, then stopped by a signal', async () => {
  let signal: (name: NodeJS.Signals) => void = () => {};
  const { broker, lines, messages, done } = run(
    { ready: Promise.resolve() },
    new Promise((resolve) => (signal = resolve)),
  );
  await vi.waitFor(() => expect(messages()).toEqual(['listening', 'ready']));
  expect(lines[0]).toMatchObject({ kafka: ['[::1]:1'], http: '127.0.0.1:2' });
  expect(broker.stop).not.toHaveBeenCalled();
  signal('SIGTERM');
  await done;
  expect(broker.stop).toHaveBeenCalledOnce();
});

test('a signal stops a broker that is not ready yet', async () => {
  const { broker, messages, done } = run({}, Promise.resolve('SIGINT'));
  await done;
  expect(messages()).toEqual(['listening', 'stopping', 'stopped']);
  expect(broker.stop).toHaveBeenCalledOnce();
});

test('a signal ends a start-up that never finishes', async () => {
  await expect(serve(never, Promise.resolve('SIGTERM'), pino({ level: 'silent' }))).resolves.toBeUndefined();
});

test.each([
  ['fails', () => ({ ready: Promise.resolve(), failed: Promise.resolve(new Error('disk gone')) })],
  ['cannot become ready', () => ({ ready: Promise.reject(new Error('disk gone')) })],
])('a broker that %s is stopped and its error thrown', async (_, outcomes) => {
  const { broker, done } = run(outcomes(), never);
  await expect(done).rejects.toThrow('disk gone');
  expect(broker.stop).toHaveBeenCalledOnce();
});

test('a second signal ends a stop that hangs', async () => {
  const script = `
    import { stopSignal } from ${JSON.stringify(new URL('serve.ts', import.meta.url).href)};
    setInterval(() => {}, 1000);
    void stopSignal().then(() => setTimeout(() => console.log('still stopping'), 250));
    console.log('running');`;
  const child = spawn(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script]);
  onTestFinished(() => void child.kill('SIGKILL'));
  for (const signal of ['SIGTERM', 'SIGINT'] as const) {
    await once(child.stdout, 'data');
    child.kill(signal);
  }
  expect(await once(child, 'exit')).toEqual([130, null]);
});
