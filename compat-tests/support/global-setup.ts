// Each run tests a bundle of its own, so that a rebuild or another run cannot change the broker underneath it.
import { mkdir, mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import { build } from 'esbuild';
import { removeDir } from '../../scripts/cluster/index.js';
import { runCommand } from '../../scripts/tools/command.js';
import { TOOLS_DIR } from '../../scripts/tools/folder.js';
import { ensureEtcd, ensureKcat, ensureLibrdkafkaPython, ensurePrometheus } from '../../scripts/tools/index.js';
import { ensureS3Server } from '../../scripts/tools/s3.js';
import { PRELOAD_FILE } from './write-gate/gate.js';

export default async function setUp(): Promise<() => Promise<void>> {
  await mkdir(TOOLS_DIR, { recursive: true });
  const runDir = await mkdtemp(join(TOOLS_DIR, 'run-'));
  const tearDown = () => removeDir(runDir);
  try {
    await Promise.all([
      bundle(join(runDir, 'dist')),
      ensureKcat(),
      ensureLibrdkafkaPython(),
      // The image's tests need only clients, and may run where nothing can be downloaded.
      ...(process.env.BROKER_IMAGE ? [] : [ensureEtcd(), ensurePrometheus('prometheus'), ensureS3Server()]),
    ]);
  } catch (error) {
    await tearDown();
    throw error;
  }
  // Workers inherit these.
  process.env.BROKER_CLI = join(runDir, 'dist/quorate.js');
  process.env.SCRATCH_DIR = join(runDir, 'scratch');
  // Its topics would appear in the middle of tests that count partitions, leaders or bytes. `--set` turns it on.
  process.env.QUORATE_CANARY_ENABLE = 'false';
  return tearDown;
}

async function bundle(directory: string): Promise<void> {
  await runCommand(process.execPath, ['--import', 'tsx', 'wire/generator/main.ts']);
  await runCommand(process.execPath, ['--import', 'tsx', 'scripts/bundle.ts', directory]);
  await build({
    entryPoints: ['compat-tests/support/write-gate/preload.ts'],
    outfile: join(directory, PRELOAD_FILE),
    format: 'esm',
  });
}
