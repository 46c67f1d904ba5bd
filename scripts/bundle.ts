// Bundles the source into dist/. A few large files load faster than many small ones, and dynamic imports stay
// separate chunks, so that a single node never pays for the etcd client.
import { copyFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { build, type BuildOptions } from 'esbuild';
import { CLIENT_ENTRIES } from './entries.js';

const outdir = process.argv[2] ?? 'dist';
const shared: BuildOptions = {
  outdir,
  bundle: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  packages: 'external',
  logLevel: 'warning',
};
// These are whole files in both formats. They must use the application's own copy of their peer, inside Jest too.
const clients = Object.fromEntries(CLIENT_ENTRIES.map((name) => [name, `src/${name}/index.ts`]));

rmSync(outdir, { recursive: true, force: true });
await Promise.all([
  build({
    ...shared,
    entryPoints: { quorate: 'src/cli/main.ts', index: 'src/index.ts', core: 'src/cores/main.ts' },
    splitting: true,
  }),
  build({ ...shared, entryPoints: clients }),
  build({
    ...shared,
    entryPoints: clients,
    format: 'cjs',
    outExtension: { '.js': '.cjs' },
    supported: { 'dynamic-import': false },
    logOverride: { 'empty-import-meta': 'error' },
  }),
]);
copyFileSync('src/index.cjs', join(outdir, 'index.cjs'));
