import { expect, test } from 'vitest';
import { runRetryChaos } from './run.js';

test(
  'under pause-key, failing handlers, kills, rebalances and redrives lose no record and reorder no key',
  { timeout: 600_000 },
  async () => {
    const { problems } = await runRetryChaos({ seed: 'short', rounds: 1 });
    expect(problems.slice(0, 20)).toEqual([]);
  },
);
