// For `npm run test:image`, which builds the image and names it in BROKER_IMAGE.
import { defineConfig } from 'vitest/config';

/** These also run against local processes. */
const SHARED = [
  'acl-admin',
  'fetch',
  'fetch-sessions',
  'group-protocol',
  'idempotence',
  'interop',
  'offsets',
  'produce',
  'topics',
];

if (!process.env.BROKER_IMAGE) throw new Error('run these tests with npm run test:image');

export default defineConfig({
  test: {
    name: 'image',
    include: ['compat-tests/image/*.test.ts', ...SHARED.map((name) => `compat-tests/${name}.test.ts`)],
    testNamePattern: /^(?!.*three nodes)/,
    globalSetup: ['compat-tests/support/global-setup.ts'],
    maxWorkers: 3,
    testTimeout: 180_000,
    hookTimeout: 120_000,
    env: { KAFKAJS_NO_PARTITIONER_WARNING: '1', TESTCONTAINERS_HOST_OVERRIDE: '127.0.0.1' },
  },
});
