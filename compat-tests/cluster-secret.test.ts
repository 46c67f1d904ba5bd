import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { useDeployment } from './support/deployment.js';

/** Longer than a node waits for its peers before it is ready without them. */
const PATIENCE_MS = 3000;

const env: Record<string, string> = {};
const deployment = useDeployment(3, { perNode: (nodeId) => (nodeId === 0 ? { env } : {}) });

test('a node that restarts with another secret says so, and does not become ready', async () => {
  const node = deployment.node(0);
  await node.terminate();
  env.QUORATE_CLUSTER_SECRET = 'not the secret that the others have';
  const starting = node.restart().catch(() => {});

  await waitFor('the complaint', () => node.child.tail(20).includes('different cluster secret'));
  await sleep(PATIENCE_MS);

  expect((await fetch(`${node.httpUrl}/readyz`)).status).toBe(503);
  await node.kill();
  await starting;
});
