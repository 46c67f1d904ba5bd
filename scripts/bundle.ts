// Bundles the source into dist/. A few large files load faster than many small ones, and dynamic imports stay
// separate chunks, so that a single node never pays for the etcd client.
import { rmSync } from 'node:fs';
import { build } from 'esbuild';

const outdir = process.argv[2] ?? 'dist';

rmSync(outdir, { recursive: true, force: true });
await build({
  entryPoints: { quorate: 'src/cli/main.ts', index: 'src/index.ts', core: 'src/cores/main.ts' },
  outdir,
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  packages: 'external',
  sourcemap: true,
  logLevel: 'warning',
});
