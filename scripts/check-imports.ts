// `npm run check:imports [PROJECT_DIR]`: fails if any import in src/ or wire/ points upward.
import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';

/** From the top down. A part may import its own layer and those below. */
const LAYERS = [
  ['src/cli'],
  ['src/index', 'src/testcontainers'],
  ['src/broker'],
  ['src/cores'],
  ['src/node'],
  ['src/kafka', 'src/http', 'src/canary'],
  ['src/mirror'],
  ['src/service'],
  ['src/coordinator'],
  ['src/partition'],
  ['src/control'],
  ['src/replication'],
  ['src/storage'],
  ['src/objects'],
  ['src/tenancy', 'src/telemetry', 'src/config'],
  ['src/platform'],
  ['src/kafkajs'],
  ['wire'],
];

/** Static, type-only and dynamic imports and re-exports of the project's own files. */
const RELATIVE_IMPORT = /\b(?:from|import)\s*\(?\s*['"](\.{1,2}\/[^'"]+\.js)['"]/g;

function isTestCode(path: string): boolean {
  return /\.test\.[jt]s$|\/testing\//.test(path);
}

function partOf(path: string): string {
  const segments = path.replace(/\.[jt]s$/, '').split('/');
  return segments.slice(0, segments[0] === 'src' ? 2 : 1).join('/');
}

function depthOf(path: string): number {
  return LAYERS.findIndex((layer) => layer.includes(partOf(path)));
}

function violationsIn(path: string, source: string): string[] {
  if (depthOf(path) === -1) return [`${path}: ${partOf(path)} has no place in the layers of scripts/check-imports.ts`];
  return [...source.matchAll(RELATIVE_IMPORT)].flatMap(({ 1: specifier = '', index }) => {
    const target = posix.join(posix.dirname(path), specifier);
    if (depthOf(target) >= depthOf(path) && !isTestCode(target)) return [];
    const line = source.slice(0, index).split('\n').length;
    return `${path}:${line}: ${partOf(path)} may not import ${target}`;
  });
}

const projectDir = process.argv[2] ?? '.';
const paths = ['src', 'wire']
  .flatMap((root) =>
    readdirSync(join(projectDir, root), { recursive: true, encoding: 'utf8' }).map((name) => `${root}/${name}`),
  )
  .filter((path) => path.endsWith('.ts') && !isTestCode(path));
const violations = paths.flatMap((path) => violationsIn(path, readFileSync(join(projectDir, path), 'utf8')));

if (violations.length > 0) {
  console.error(violations.join('\n'));
  process.exitCode = 1;
} else {
  console.log(`Imports point one way in all ${paths.length} files.`);
}
