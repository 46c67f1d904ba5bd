import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';

function check(files: Record<string, string>) {
  const projectDir = mkdtempSync(join(tmpdir(), 'imports-'));
  onTestFinished(() => rmSync(projectDir, { recursive: true }));
  for (const [path, source] of Object.entries(files)) {
    mkdirSync(dirname(join(projectDir, path)), { recursive: true });
    writeFileSync(join(projectDir, path), source);
  }
  const script = fileURLToPath(new URL('check-imports.ts', import.meta.url));
  return spawnSync(process.execPath, ['--import', 'tsx', script, projectDir], { encoding: 'utf8' });
}

test('imports that point down or sideways pass, and test code is exempt', () => {
  const { status, stdout } = check({
    'src/cli/main.ts': "import { a } from '../broker.js';\nimport { b } from 'commander';",
    'src/tenancy/quota.ts': "import { a } from '../telemetry/metrics.js';\nimport { b } from '../../wire/errors.js';",
    'src/storage/log.test.ts': "import { a } from '../broker.js';",
    'src/storage/testing/fake.ts': "import { a } from '../../broker.js';",
    'wire/reader.ts': "import { a } from './errors.js';",
  });
  expect({ status, stdout }).toEqual({ status: 0, stdout: 'Imports point one way in all 3 files.\n' });
});

test('every form of upward import is reported with its line', () => {
  const { status, stderr } = check({
    'src/storage/log.ts': [
      "import type {\n  A,\n} from '../replication/core.js';",
      "export * from '../index.js';",
      "await import('../kafka/api.js');",
      "import '../../scripts/bundle.js';",
      "import { fake } from './testing/fake.js';",
    ].join('\n'),
    'src/utils/misc.ts': '',
    'wire/reader.ts': "import { assert } from '../src/platform/assert.js';",
  });
  expect(status).toBe(1);
  expect(stderr.trim().split('\n').sort()).toEqual([
    'src/storage/log.ts:3: src/storage may not import src/replication/core.js',
    'src/storage/log.ts:4: src/storage may not import src/index.js',
    'src/storage/log.ts:5: src/storage may not import src/kafka/api.js',
    'src/storage/log.ts:6: src/storage may not import scripts/bundle.js',
    'src/storage/log.ts:7: src/storage may not import src/storage/testing/fake.js',
    'src/utils/misc.ts: src/utils has no place in the layers of scripts/check-imports.ts',
    'wire/reader.ts:1: wire may not import src/platform/assert.js',
  ]);
});
