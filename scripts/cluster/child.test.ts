import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { Child } from './child.js';
import { freePort } from './ports.js';
import { waitFor } from './wait.js';

const IDLE = 'setInterval(() => {}, 1000)';
const sibling = (name: string) => JSON.stringify(new URL(name, import.meta.url).href);
const runScript = (script: string) =>
  new Child([process.execPath, '--import', 'tsx', '--input-type=module', '-e', script]);

function isAlive(pid: number): boolean {
  try {
    return !/^State:\s+Z/m.test(readFileSync(`/proc/${pid}/status`, 'utf8'));
  } catch {
    return false;
  }
}

test.runIf(process.platform === 'linux')('a child dies with a parent that is killed outright', async () => {
  const parent = runScript(`
    import { Child } from ${sibling('child.ts')};
    new Child([process.execPath, '-e', 'console.log(process.pid); ${IDLE}'], { onLine: console.log });
  `);
  const pid = await waitFor('the grandchild to start', () => Number(parent.lines[0]));
  expect(isAlive(pid)).toBe(true);

  await parent.end('SIGKILL');
  await waitFor('the grandchild to die', () => !isAlive(pid));
});

test('waiting on a process that has ended fails at once with its output', async () => {
  const child = new Child([process.execPath, '-e', 'console.error("bad flag"); process.exitCode = 3']);
  await expect(child.waitUntil('ready', () => false)).rejects.toThrow(/"code":3.*before ready:\nbad flag/);
});

test('two processes are never given the same port', async () => {
  // Chosen blindly from 12,000, two sets of 300 would overlap in all but one run of 2,000.
  const count = 300;
  const other = runScript(`
    import { freePort } from ${sibling('ports.ts')};
    console.log(JSON.stringify(await Promise.all(Array.from({ length: ${count} }, freePort))));
    ${IDLE};
  `);
  const ours = await Promise.all(Array.from({ length: count }, freePort));
  const theirs = JSON.parse(await waitFor('its ports', () => other.lines[0])) as number[];
  await other.end('SIGKILL');
  expect(new Set([...ours, ...theirs]).size).toBe(2 * count);
});
