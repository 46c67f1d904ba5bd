// Writes the package's type declarations into dist/.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { CLIENT_ENTRIES } from './entries.js';

const TYPES_DIR = 'dist/types';
const RELATIVE_IMPORT = /\b(?:from|import)\s*\(?\s*['"](\.{1,2}\/[^'"]+)\.js['"]/g;

const tsc = join(dirname(createRequire(import.meta.url).resolve('typescript/package.json')), 'bin/tsc');
execFileSync(process.execPath, [tsc, '-p', 'tsconfig.build.json'], { stdio: 'inherit' });

const reached = new Set<string>();
for (const name of ['index', ...CLIENT_ENTRIES]) {
  const module = name === 'index' ? 'src/index' : `src/${name}/index`;
  reached.add(join(TYPES_DIR, `${module}.d.ts`));
  writeFileSync(`dist/${name}.d.ts`, `export * from './types/${module}.js';\n`);
}
for (const file of reached) {
  for (const [, module] of readFileSync(file, 'utf8').matchAll(RELATIVE_IMPORT)) {
    reached.add(join(dirname(file), `${module}.d.ts`));
  }
}

// tsc declares every module that the broker runs, and the public types mention only a few.
for (const name of readdirSync(TYPES_DIR, { recursive: true, encoding: 'utf8' })) {
  const path = join(TYPES_DIR, name);
  if (![...reached].some((file) => file.startsWith(path))) rmSync(path, { recursive: true, force: true });
}

// One copy serves both formats: an ES module may import CommonJS declarations, but not the other way round.
writeFileSync(join(TYPES_DIR, 'package.json'), '{ "type": "commonjs" }\n');
