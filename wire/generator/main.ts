// Writes wire/generated/<api>.ts for each wire/messages/<api>.schema.
import { mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { emitModule } from './emit.js';
import { loadSchemas } from './load.js';

const GENERATED = new URL('../generated/', import.meta.url);

const schemas = loadSchemas();
mkdirSync(GENERATED, { recursive: true });
for (const [name, api] of schemas) {
  // Renamed into place, so that a watcher or a running test never imports half a file.
  const draft = new URL(`${name}.${process.pid}.draft`, GENERATED);
  writeFileSync(draft, emitModule(api));
  renameSync(draft, new URL(`${name}.ts`, GENERATED));
}
for (const file of readdirSync(GENERATED)) {
  if (file.endsWith('.ts') && !schemas.has(file.slice(0, -'.ts'.length))) rmSync(new URL(file, GENERATED));
}
