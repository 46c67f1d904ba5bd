import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { expect, onTestFinished, test } from 'vitest';
import { Compression } from '../batch.js';
import { loadCodecs } from '../compression/index.js';
import { batchAt } from '../testing/batches.js';

const PROGRAM = `
  import { readFileSync } from 'node:fs';
  import { checkBatch } from './batch-check.js';
  import { RULES } from './testing/batches.js';
  for (const file of process.argv.slice(2)) {
    const batch = readFileSync(file);
    const result = checkBatch(batch, RULES);
    console.log(result === undefined ? 'at once' : batch.equals(await result) ? 'later' : 'changed');
  }`;

test('a bundled program loads codecs on demand, finds its worker thread, and exits when done', async () => {
  // Inside the project, where the packages that the bundle leaves out can be found.
  const tools = fileURLToPath(new URL('../../.tools/', import.meta.url));
  mkdirSync(tools, { recursive: true });
  const outdir = mkdtempSync(join(tools, 'wire-bundle-'));
  onTestFinished(() => rmSync(outdir, { recursive: true }));
  await build({
    stdin: { contents: PROGRAM, resolveDir: fileURLToPath(new URL('..', import.meta.url)) },
    outdir,
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    packages: 'external',
  });

  await loadCodecs();
  const [small, large] = [join(outdir, 'small'), join(outdir, 'large')];
  writeFileSync(small, batchAt([1], { compression: Compression.Zstd }));
  writeFileSync(large, batchAt([1], { compression: Compression.Zstd }, 1 << 20));
  const { stdout } = await promisify(execFile)(process.execPath, [
    join(outdir, 'stdin.js'),
    small,
    small,
    large,
    large,
  ]);
  expect(stdout).toBe('later\nat once\nlater\nlater\n');
});
