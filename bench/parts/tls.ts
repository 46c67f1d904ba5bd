// Large batches, with TLS from the driver to the brokers and between the brokers.
import { Authority } from '../../scripts/cluster/certificates.js';
import type { Part } from '../part.js';
import { comparePeaks } from '../peaks.js';
import { scenarioName, scenarioOf } from '../scenarios.js';
import { startSystems, type System } from '../systems.js';

/** Quorate reads nothing but PEM. */
const KAFKA_ONLY = { 'ssl.keystore.type': 'PEM', 'ssl.truststore.type': 'PEM' };

export const run: Part = async (context) => {
  const authority = new Authority();
  const { keystore, truststore } = await authority.writeStores(context.workDir, 'broker');
  const shared = {
    'ssl.keystore.location': keystore,
    'ssl.truststore.location': truststore,
    'security.inter.broker.protocol': 'SSL',
  };
  const systems: System[] = [];
  try {
    for (const isQuorate of [true, false]) {
      const options = {
        ...context.options,
        systems: context.options.systems.filter((name) => (name === 'quorate') === isQuorate),
      };
      const settings = isQuorate ? shared : { ...shared, ...KAFKA_ONLY };
      systems.push(...(await startSystems({ ...context, options }, { settings, ca: authority.ca })));
    }
    const scenario = scenarioOf('a');
    return await comparePeaks(`${scenarioName(scenario)} over TLS`, systems, scenario, context.options.pace);
  } finally {
    for (const system of systems) await system.stop();
  }
};
