// The usual load on a cluster without tenants, and on one with a thousand that have users and quotas.
import { first, range } from '../../compat-tests/support/values.js';
import type { BrokerNode } from '../../scripts/cluster/index.js';
import { operate } from '../operator.js';
import type { Part, Row } from '../part.js';
import { peakTrials } from '../peaks.js';
import { median } from '../report.js';
import { rateOf } from '../rules.js';
import { scenarioName } from '../scenarios.js';
import { startQuorateCluster, type System } from '../systems.js';

const TENANT_COUNT = 1000;
const CREATIONS_AT_ONCE = 8;
const QUOTAS = {
  'produce.bytes': '5MB/s',
  'fetch.bytes': '10MB/s',
  'storage.bytes': '1GB',
  partitions: 100,
  groups: 100,
};
/** Bound by bytes and by requests. */
const LETTERS = ['a', 'c'];

export const run: Part = async (context, onProgress) => {
  const { systems: wanted, scenarios, pace } = context.options;
  if (!wanted.includes('quorate')) return [];
  const systems: System[] = [];
  const rows: Row[] = [];
  try {
    for (const tenantCount of [0, TENANT_COUNT]) {
      const { cluster, system } = await startQuorateCluster(context, {});
      systems.push(system);
      await defineTenants(first(cluster.nodes), tenantCount);
    }
    for (const scenario of scenarios.filter(({ letter }) => LETTERS.includes(letter))) {
      const name = scenarioName(scenario);
      const [without, beside] = (await peakTrials(name, systems, scenario, pace)).map(({ trials }) =>
        trials.length === 0 ? null : median(trials.map((trial) => rateOf([trial]) / 1e6)),
      );
      rows.push(
        { name: `${name}, no tenants`, unit: 'peak MB/s', quorate: without ?? null },
        { name: `${name}, ${TENANT_COUNT} tenants`, unit: 'peak MB/s', quorate: beside ?? null },
        { name: `${name}, kept`, unit: '%', quorate: without && beside ? (100 * beside) / without : null },
      );
      onProgress(rows);
    }
  } finally {
    for (const system of systems) await system.stop();
  }
  return rows;
};

async function defineTenants(node: BrokerNode, count: number): Promise<void> {
  const names = range(count).map((index) => `team-${index}`);
  const create = async () => {
    for (let name = names.pop(); name !== undefined; name = names.pop()) {
      await operate(node, 'POST', 'tenants', { name });
      await operate(node, 'POST', `tenants/${name}/users`, { name: 'app', password: name });
      await operate(node, 'PATCH', `tenants/${name}/quotas`, QUOTAS);
    }
  };
  await Promise.all(range(CREATIONS_AT_ONCE).map(create));
}
